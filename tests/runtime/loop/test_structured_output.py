"""`output=` parses and validates the final answer, and never a draft."""

import pytest
from pydantic import BaseModel
from support import CHAT, OPUS, collect_events, every_adapter, every_session_class, get_last_prompt, resolve_result

from harness import ConfigError, OutputError, Retry, TextDelta
from harness.testing import Call, assert_append_only

DRAFT = '```json\n{"text": "draft"}\n```'
FINAL = '{"text": "final"}'


class Verdict(BaseModel):
    passed: bool


class Note(BaseModel):
    text: str


@every_adapter
@every_session_class
def test_invalid_output_is_requested_again_until_the_retry_limit(create_session, sim, model, kind):
    session = create_session(model, kind)
    sim.script('{"passed": "maybe"}', 'Sure:\n```json\n{"passed": true}\n```', *["No."] * 3)
    assert resolve_result(session.run("Judge.", output=Verdict)).output == Verdict(passed=True)
    assert "passed: Input should be a valid boolean" in get_last_prompt(sim).text
    with pytest.raises(OutputError):
        resolve_result(session.run("Again.", output=Verdict))
    assert_append_only(sim)


def test_the_output_type_persists_across_an_approval_pause(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.create_tool("pay", approval=True)])
    sim.script(Call("pay"), '{"passed": true}')
    session.approve(session.run("Judge.", output=Verdict).pending[0])
    assert session.run().output == Verdict(passed=True)


def test_a_json_schema_is_rejected_as_the_output_type(create_session):
    with pytest.raises(ConfigError, match="output= takes"):
        create_session(OPUS).run("Judge.", output={"type": "object"})


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>{DRAFT}</think>{FINAL}",
        f"\n<thinking>\n{DRAFT}\n</thinking>\n```json\n{FINAL}\n```",
        f"{DRAFT}\n</think>\n\n{FINAL}",
    ],
)
def test_leading_reasoning_is_skipped(create_session, sim, reply):
    sim.script(reply)
    result = create_session(CHAT).run("Write.", output=Note)
    assert result.output.text == "final"
    assert result.steps == 1


@pytest.mark.parametrize("reply", [f"<think>{DRAFT}", f"First: {DRAFT} Corrected: {FINAL}"])
def test_an_ambiguous_answer_is_requested_again(create_session, sim, reply):
    sim.script(reply, FINAL)
    assert create_session(CHAT).run("Write.", output=Note).output.text == "final"


def test_tags_inside_the_json_are_preserved(create_session, sim):
    sim.script('{"text": "<think>a\\n</think>"}')
    assert create_session(CHAT).run("Write.", output=Note).output.text == "<think>a\n</think>"


def test_a_stream_yields_a_retry_event_between_two_answers(create_session, sim):
    sim.script("Invalid.", FINAL)
    streamed = collect_events(create_session(CHAT), "Write.", output=Note)
    text = "".join(
        "|" if isinstance(event, Retry) else event.text for event in streamed if isinstance(event, Retry | TextDelta)
    )
    assert text == f"Invalid.|{FINAL}"
