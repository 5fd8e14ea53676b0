"""`assert_append_only` on several conversations, and on cache reads."""

import pytest
from support import GEMINI, GPT, LONG_SYSTEM_PROMPT, MODELS, OPUS

from harness import current_session
from harness.plugin import hookimpl
from harness.testing import Call, assert_append_only


def create_edit_plugin(edit_body):
    class Plugin:
        @hookimpl
        def harness_edit_request(self, body):
            edit_body(body)

    return Plugin()


def remove_breakpoints(value):
    if isinstance(value, dict):
        value.pop("cache_control", None)
        value = list(value.values())
    for member in value if isinstance(value, list) else ():
        remove_breakpoints(member)


def run_turns(session, *prompts):
    for prompt in prompts:
        session.run(prompt)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("method", ["child", "fork"])
def test_a_correct_agent_with_a_sub_agent_passes(create_session, sim, stub_tools, model, method):
    delegate = stub_tools.create_tool("delegate", lambda: getattr(current_session(), method)().run("Research.").text)
    sim.script(Call("delegate"), Call("a"), "Found.", "Done.")
    run_turns(create_session(model, tools=[delegate, stub_tools.a], system=LONG_SYSTEM_PROMPT), "Begin.", "Continue.")
    assert [result.text for result in sim.exchanges[-1].prompt.results] == ["Found."]
    assert_append_only(sim)


@pytest.mark.parametrize("model", [OPUS, GPT, GEMINI])
def test_a_rewrite_is_found_among_interleaved_conversations(create_session, sim, stub_tools, model):
    first, second = (create_session(model, tools=[stub_tools.a, stub_tools.b], strategy="resend") for _ in range(2))
    first.run("One.")
    second.run("Two.")
    first.run("Continue.")
    assert_append_only(sim)
    second.retract("b")
    second.run("Continue.")
    with pytest.raises(AssertionError, match="Request 4 does not extend request 2"):
        assert_append_only(sim)


def test_an_edited_message_fails_although_an_older_request_is_still_a_prefix(create_session, sim):
    def edit_second_prompt(body):
        if len(body["messages"]) == 5:
            body["messages"][2]["content"] = "Edited."

    run_turns(create_session(OPUS, plugins=[create_edit_plugin(edit_second_prompt)]), "One.", "Two.", "Three.")
    with pytest.raises(AssertionError, match="Request 3 does not extend request 2"):
        assert_append_only(sim)


def test_a_sliding_window_fails(create_session, sim):
    def keep_last_messages(body):
        del body["messages"][:-3]

    run_turns(create_session(OPUS, plugins=[create_edit_plugin(keep_last_messages)]), "One.", "Two.", "Three.")
    with pytest.raises(AssertionError, match="Request 3 does not extend request 2"):
        assert_append_only(sim)


def test_requests_without_breakpoints_fail(create_session, sim):
    run_turns(
        create_session(OPUS, system=LONG_SYSTEM_PROMPT, plugins=[create_edit_plugin(remove_breakpoints)]),
        "One.",
        "Two.",
    )
    with pytest.raises(AssertionError, match="read only 0 of"):
        assert_append_only(sim)


def test_an_uncached_history_fails_although_the_system_prompt_is_read(create_session, sim):
    def remove_history_breakpoints(body):
        body.pop("cache_control", None)
        remove_breakpoints(body["messages"])

    run_turns(
        create_session(OPUS, system=LONG_SYSTEM_PROMPT, plugins=[create_edit_plugin(remove_history_breakpoints)]),
        LONG_SYSTEM_PROMPT,
        "Two.",
    )
    with pytest.raises(AssertionError, match=r"read only [1-9]"):
        assert_append_only(sim)


def test_an_expired_cache_passes(create_session, sim):
    session = create_session(OPUS, system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    sim.clock.advance(7200)
    session.run("Two.")
    assert sim.exchanges[1].usage.cache_read == 0
    assert_append_only(sim)
