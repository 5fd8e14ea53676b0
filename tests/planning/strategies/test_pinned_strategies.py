"""Sessions that pin `resend`, `scope`, `dispatch`, `mask` or `notice`."""

import pytest
from support import (
    CHAT,
    FABLE,
    GEMINI,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    every_adapter,
    get_last_prompt,
    get_strategies_used,
)

from harness import Tool
from harness.testing import Call, Reply, assert_append_only


@pytest.mark.parametrize("model", [FABLE, GPT, OPUS, GEMINI])
def test_resend_drops_and_reports_only_prefix_bound_reasoning(create_session, sim, stub_tools, model):
    session = create_session(
        model, tools=[stub_tools.create_tool("a", lambda: session.offer(stub_tools.b))], strategy="resend"
    )
    sim.script(Reply(calls=[Call("a")], thinking="Hmm."), Reply("Done.", thinking="Ah."))
    session.run("Go.")
    session.run("More.")
    bound = model in (FABLE, GPT)
    assert sum(block.kind == "reasoning" for block in get_last_prompt(sim).blocks) == (1 if bound else 2)
    assert ("reasoning lost from 1" in session.explain()) == bound
    assert "anthropic-beta" not in get_last_prompt(sim).headers


@every_adapter
def test_scope_keeps_user_messages_and_passes_the_current_turn_as_data(create_session, sim, stub_tools, model):
    def hand_over():
        session.retract("dig", "hand_over")
        session.offer("write")
        return "handed over"

    tools = [
        stub_tools.create_tool("dig", lambda: "buried detail"),
        stub_tools.create_tool("hand_over", hand_over),
        stub_tools.write,
    ]
    session = create_session(model, tools=tools, offered=["dig", "hand_over"], strategy="scope")
    sim.script(Call("dig"), "First answer.", Reply(calls=[Call("hand_over"), Call("write")]), "Second answer.")
    session.run("First question.")
    session.run("Second question.")
    child = get_last_prompt(sim)
    assert child.visible == {"write"}
    assert child.results == []
    assert all(text in child.text for text in ("First question.", "First answer.", "Second question.", "handed over"))
    assert "buried detail" not in child.text


@every_adapter
def test_dispatch_describes_tools_as_text_and_validates_their_calls(create_session, sim, stub_tools, model):
    schema = {"type": "object", "required": ["n"]}
    session = create_session(
        model, tools=[stub_tools.a, stub_tools.create_tool("b", parameters=schema)], offered=["a"], strategy="dispatch"
    )
    session.run("One.")
    session.offer("b")
    routed = [
        {"name": "b", "arguments": {"n": 1}},
        {"name": "b", "arguments": '{"n": 1}'},
        {"name": "b"},
        {"name": "call_tool"},
        {},
    ]
    sim.script(Reply(calls=[Call("call_tool", arguments) for arguments in routed]))
    session.run("Two.")
    assert stub_tools.executed == ["b", "b"]
    assert [block.kind for block in get_last_prompt(sim).blocks if "The b tool." in block.text] == ["user"]
    assert_append_only(sim)


@pytest.mark.parametrize(("model", "strategy"), [(GPT, "mask"), (GEMINI, "mask"), (CHAT, "notice"), (OPUS, "notice")])
@pytest.mark.parametrize("predeclare", [False, True])
def test_first_offer_is_a_rewrite_unless_predeclared(create_session, sim, stub_tools, model, strategy, predeclare):
    session = create_session(
        model, tools=[stub_tools.a, stub_tools.b], offered=["a"], strategy=strategy, predeclare=predeclare
    )
    for name in "abab":
        with session.phase(name):
            session.run("Go.")
    assert ("b" in sim.exchanges[0].prompt.visible) == predeclare
    assert get_strategies_used(session) == [strategy, strategy if predeclare else "resend", strategy, strategy]
    assert get_last_prompt(sim).callable == ({"b"} if strategy == "mask" else {"a", "b"})


@pytest.mark.parametrize("model", [GPT, GEMINI])
def test_resend_hits_the_cache_when_an_earlier_tool_list_is_restored(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], strategy="resend", system=LONG_SYSTEM_PROMPT)
    for name in "abab":
        with session.phase(name):
            session.run(LONG_SYSTEM_PROMPT)
    assert sim.exchanges[3].usage.cache_read > 0.95 * sim.exchanges[1].prompt.tokens


def test_notice_for_many_retractions_names_the_remaining_tools(create_session, sim, stub_tools):
    many_tools = [Tool(f"t{n}") for n in range(50)]
    session = create_session(CHAT, tools=[stub_tools.a, *many_tools], strategy="notice")
    session.run("One.")
    session.retract(many_tools)
    session.run("Two.")
    session.offer("t7")
    session.run("Three.")
    notices = [line for line in get_last_prompt(sim).text.splitlines() if line.startswith("[Tool change]")]
    assert [notice.rpartition(": ")[2] for notice in notices] == ["`a`.", "`t7`."]
    assert "50 tools are no longer available" in notices[0]
