"""Hooks can modify or stop a request, a call or a result, but cannot bypass call validation."""

import asyncio

import pytest
from support import CHAT, OPUS, every_adapter, every_session_class, get_last_prompt, get_result_texts, resolve_result

from harness import Conversation, EndRun, ToolError, tool
from harness.plugin import hookimpl
from harness.testing import Call, Reply, assert_append_only


def create_plugin(hook, function, **options):
    """Return a plugin that implements `harness_<hook>` with `function`. `options` are passed to `hookimpl`."""
    return type("Plugin", (), {f"harness_{hook}": staticmethod(hookimpl(**options)(function))})()


def echo(text: str) -> str:
    return text


@every_adapter
def test_before_request_changes_the_tools_of_the_current_request(create_session, sim, stub_tools, model):
    def retract_after_first_call(session):
        if stub_tools.executed:
            session.retract("once")

    sim.script(Call("once"), Call("once"))
    create_session(
        model,
        tools=[stub_tools.once, stub_tools.other],
        plugins=[create_plugin("before_request", retract_after_first_call)],
    ).run("Go.")
    assert stub_tools.executed == ["once"]


def test_a_request_edit_is_sent_but_not_stored(create_session, sim):
    def redact(body):
        for message in body["messages"]:
            message["content"] = message["content"].replace("Ada", "NAME") + "!"

    session = create_session(CHAT, plugins=[create_plugin("edit_request", redact)])
    sim.script("Hello", "Bye", "Summary")
    session.run("I am Ada")
    session.run("Again")
    assert get_last_prompt(sim).text == "I am NAME!\nHello!\nAgain!"
    assert_append_only(sim)
    session.compact()
    assert "Ada" not in get_last_prompt(sim).text
    assert session.messages[0].text == "I am Ada"


@every_session_class
def test_hooks_edit_a_call_in_pluggys_order_and_may_be_async(create_session, sim, kind):
    def append_second(call):
        call.arguments["text"] += " second"

    def append_first(call):
        call.arguments["text"] += " first"

    def append_in_wrapper(call):
        call.arguments["text"] += " wrapper"
        return (yield)

    async def append_async(call):
        await asyncio.sleep(0)
        call.arguments["text"] += " awaited"

    plugins = [
        create_plugin("before_call", append_in_wrapper, wrapper=True),
        create_plugin("before_call", append_first, tryfirst=True),
        create_plugin("before_call", append_second),
        create_plugin("before_call", append_async),
    ]
    sim.script(Call("echo", {"text": "model"}))
    resolve_result(create_session(OPUS, kind, tools=[echo], plugins=plugins).run("Go."))
    assert get_result_texts(sim) == ["model wrapper first second awaited"]


@pytest.mark.parametrize("hook_action", ["bad arguments", "retract", "offer", "reject"])
def test_a_hook_cannot_bypass_call_validation(create_session, sim, stub_tools, hook_action):
    def attempt_bypass(session, call):
        if hook_action == "bad arguments":
            call.arguments["n"] = "not a number"
        elif hook_action == "retract":
            session.retract("a")
        elif hook_action == "offer":
            session.offer("withheld")
            raise ToolError("Not this one.")
        else:
            raise ToolError("Not on Sundays.")

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tools = [stub_tools.create_tool("a", parameters=schema), stub_tools.withheld]
    sim.script(Reply(calls=[Call("a"), Call("withheld")]))
    create_session(OPUS, tools=tools, offered=["a"], plugins=[create_plugin("before_call", attempt_bypass)]).run("Go.")
    assert stub_tools.executed == []
    assert ["was not run" in text for text in get_result_texts(sim)] == [True, True]


def test_approval_is_requested_once_for_the_arguments_that_a_hook_edited(create_session, sim):
    def double_text(call):
        call.arguments["text"] *= 2

    session = create_session(
        OPUS,
        tools=[tool(echo, approval=lambda text: len(text) > 1)],
        plugins=[create_plugin("before_call", double_text)],
    )
    sim.script(Call("echo", {"text": "x"}))
    (call,) = session.run("Go.").pending
    session.approve(call)
    session.run()
    assert call.arguments == {"text": "xx"}
    assert get_result_texts(sim) == ["xx"]


def test_before_call_receives_the_approvers_edited_arguments(create_session, sim):
    def enforce_policy(call):
        if call.arguments["text"] == "forbidden":
            raise ToolError("That is not allowed.")

    session = create_session(
        OPUS, tools=[tool(echo, approval=True)], plugins=[create_plugin("before_call", enforce_policy)]
    )
    sim.script(Call("echo", {"text": "fine"}))
    session.approve(session.run("Go.").pending[0], arguments={"text": "forbidden"})
    session.run()
    assert get_result_texts(sim) == ["This call was not run: That is not allowed."]


def test_after_call_edits_a_result_before_it_is_sent_or_stored(create_session, sim):
    def redact(outcome):
        outcome.content = outcome.text.replace("4111", "****")

    session = create_session(
        OPUS, tools=[tool(lambda: "Card 4111", name="card")], plugins=[create_plugin("after_call", redact)]
    )
    sim.script(Call("card"))
    session.run("Go.")
    assert get_result_texts(sim) == ["Card ****"]
    assert "Card 4111" not in session.dumps()


def test_a_result_is_withheld_if_its_hook_fails(create_session, sim):
    def raise_key_error(outcome):
        raise KeyError

    session = create_session(
        OPUS, tools=[tool(lambda: "Card 4111", name="card")], plugins=[create_plugin("after_call", raise_key_error)]
    )
    sim.script(Call("card"))
    with pytest.raises(KeyError):
        session.run("Go.")
    session.run()
    assert "effect is unknown" in get_result_texts(sim)[0]


@every_session_class
@pytest.mark.parametrize(
    ("raised_from", "request_count", "expected_executed"),
    [
        ("before_request", 0, []),
        ("edit_request", 0, []),
        ("before_call", 1, []),
        ("after_call", 1, ["a"]),
        ("tool", 1, ["a"]),
    ],
)
def test_end_run_from_a_hook_or_tool_stops_the_run_and_leaves_a_usable_session(
    create_session, sim, stub_tools, kind, raised_from, request_count, expected_executed
):
    exceptions = [EndRun("Enough.")]

    def end_run_once():
        if exceptions:
            raise exceptions.pop()

    tools = [stub_tools.create_tool("a", end_run_once if raised_from == "tool" else None), stub_tools.b]
    session = create_session(
        OPUS, kind, tools=tools, plugins=[] if raised_from == "tool" else [create_plugin(raised_from, end_run_once)]
    )
    sim.script(*[Reply(calls=[Call("a"), Call("b")])] * request_count)
    result = resolve_result(session.run("Go."))
    assert result.stop == "stopped"
    assert result.text == "Enough."
    assert len(sim.exchanges) == request_count
    assert stub_tools.executed == expected_executed
    assert resolve_result(session.run("Go on.")).stop == "end"
    assert stub_tools.executed == expected_executed


def test_a_conversation_calls_the_same_hooks():
    def uppercase_text(call):
        call.arguments["text"] = call.arguments["text"].upper()

    def wrap_result(outcome):
        outcome.content = f"<{outcome.text}>"

    plugins = [
        create_plugin("before_call", uppercase_text),
        create_plugin("after_call", wrap_result),
        create_plugin("edit_request", lambda body: body.update(seed=1)),
    ]
    conversation = Conversation(CHAT, tools=[echo], plugins=plugins)
    conversation.user("Go.")
    conversation.request()
    raw_calls = [{"id": "1", "function": {"name": "echo", "arguments": '{"text": "hi"}'}}]
    for call in conversation.receive(
        {"choices": [{"message": {"tool_calls": raw_calls}, "finish_reason": "tool_calls"}]}
    ):
        conversation.result(call, echo(**call.arguments))
    body = conversation.request()
    assert body["messages"][-1]["content"] == "<HI>"
    assert body["seed"] == 1
