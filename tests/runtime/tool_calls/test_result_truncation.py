"""`max_result_chars=` truncates long results, and the history tool returns the remainder."""

import json

import pytest
from support import OPUS, every_model, get_last_prompt, get_result_texts

from harness.testing import Call


@every_model
def test_a_long_result_is_truncated_and_can_be_paginated(create_session, sim, stub_tools, model):
    text = "".join(f"line {n}\n" for n in range(400))
    session = create_session(model, tools=[stub_tools.create_tool("dump", lambda: text)], max_result_chars=1000)

    def build_history_call(offset=None, **extra_arguments):
        arguments = {"call_id": "call_dump", **extra_arguments} | ({} if offset is None else {"offset": offset})
        return Call("harness_history", arguments)

    sim.script(
        Call("dump", id="call_dump"),
        build_history_call(1000),
        build_history_call(1900),
        build_history_call(2800),
        build_history_call(query="line 399"),
    )
    session.run("Go.")
    truncated, *pages, search_result = (text for text in get_result_texts(sim) if "harness_load" not in text)
    assert f"call_id={json.dumps('call_dump')}, with offset=1000" in truncated
    assert "".join(page.partition("\n[")[0] for page in (truncated, *pages)) == text
    assert search_result.endswith("line 398 line 399")
    assert session.messages[2].text == text


def test_the_application_can_retract_the_history_tool(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.create_tool("dump", lambda: "x" * 200)], max_result_chars=100)
    sim.script(Call("dump"), "Done.", Call("dump"), Call("harness_history", {"message": 0}))
    session.run("One.")
    session.retract("harness_history")
    session.run("Two.")
    assert ["harness_history` has" in text for text in get_result_texts(sim)] == [True, False, False]
    assert "was not available" in get_result_texts(sim)[-1]


@pytest.mark.parametrize("rebuild_method", ["import", "rewind"])
def test_a_long_result_stays_truncated_when_the_history_is_rebuilt(create_session, sim, stub_tools, rebuild_method):
    session = create_session(OPUS, tools=[stub_tools.create_tool("dump", lambda: "x" * 20_000)], max_result_chars=1000)
    sim.script(Call("dump"))
    session.run("One.")
    if rebuild_method == "import":
        session = create_session(OPUS, messages=session.messages, max_result_chars=1000)
    else:
        session.run("Two.")
        session.compact()
        session.rewind(4)
    session.run("Again.")
    assert len(get_result_texts(sim)[0]) < 1200
    assert len(session.messages[2].text) == 20_000
    assert "harness_history" in get_last_prompt(sim).callable
