"""Claude 5.6's limits on strict tools, and its replies that fail schema enforcement."""

import pytest
from support import OPUS, get_last_body_text, get_last_prompt

from harness import ReplyError
from harness.testing import Call, Reply

OPUS_56 = "claude-opus-5-6"
INVALID_REPLY = Reply("Invalid output.", calls=[Call("read")], stop="schema_enforcement_failed")


@pytest.mark.parametrize(("model", "expected_count"), [(OPUS_56, 256), (OPUS, 20)])
def test_strict_tool_count_is_capped_per_model(create_session, sim, stub_tools, model, expected_count):
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [stub_tools.create_tool(f"tool_{index}", parameters=parameters, strict=True) for index in range(260)]
    create_session(model, tools=tools).run("Hello.")
    assert sum("strict" in tool for tool in get_last_prompt(sim).body["tools"]) == expected_count


def test_invalid_reply_is_billed_discarded_and_requested_again(create_session, sim, stub_tools):
    session = create_session(OPUS_56, tools=[stub_tools.read])
    sim.script(INVALID_REPLY, "Valid output.")
    assert session.run("Go.").text == "Valid output."
    assert stub_tools.executed == []
    assert "Invalid output." not in get_last_body_text(sim)
    assert session.usage.output == sum(exchange.usage.output for exchange in sim.exchanges)


def test_session_continues_after_only_invalid_replies(create_session, sim, stub_tools):
    session = create_session(OPUS_56, tools=[stub_tools.read], max_retries=1)
    sim.script(INVALID_REPLY, INVALID_REPLY, "Valid output.")
    with pytest.raises(ReplyError):
        session.run("Go.")
    assert session.run("Try again.").text == "Valid output."
    assert "Invalid output." not in get_last_body_text(sim)
