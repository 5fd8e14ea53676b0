"""Claude's code execution container is reused, so that its files persist across turns."""

import pytest
from support import GPT, OPUS, collect_events, get_last_prompt

from harness import HostedTool, RequestError, Session
from harness.testing import Fault, Reply

CODE = HostedTool("code", anthropic={"type": "code_execution_20250825", "name": "code_execution"})
CODE_REPLY = Reply("Saved.", hosted=["code_execution"])
CONTAINER_EXPIRED = Fault(404, "Container not found")


@pytest.fixture
def session(create_session, sim, stub_tools):
    """A session whose last reply ran code."""
    code_session = create_session(OPUS, tools=[CODE, stub_tools.read])
    sim.script(CODE_REPLY)
    code_session.run("Save a file.")
    return code_session


def test_container_is_sent_after_a_reply_without_one(session, sim):
    session.run("Thanks.")
    session.run("Read it.")
    assert get_last_prompt(sim).body["container"].startswith("container_")


def test_container_is_read_from_a_stream(create_session, sim):
    session = create_session(OPUS, tools=[CODE])
    sim.script(CODE_REPLY)
    collect_events(session, "Save a file.")
    session.run("Read it.")
    assert get_last_prompt(sim).body["container"].startswith("container_")


def test_container_is_sent_after_resume(create_session, sim, tmp_path):
    journal = tmp_path / "chat.jsonl"
    sim.script(CODE_REPLY)
    with create_session(OPUS, tools=[CODE], journal=journal) as session:
        session.run("Save a file.")
    with Session.resume(journal, tools=[CODE], **sim.connection) as resumed:
        resumed.run("Read it.")
    assert get_last_prompt(sim).body["container"].startswith("container_")


def test_container_is_omitted_without_code_execution(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[CODE, stub_tools.read], strategy="resend")
    sim.script(CODE_REPLY)
    session.run("Save a file.")
    session.retract("code")
    session.run("Thanks.")
    assert "container" not in get_last_prompt(sim).body


def test_container_is_not_sent_to_another_vendor(session, sim):
    session.retract("code")
    session.switch(GPT, **sim.connection)
    session.run("Thanks.")
    assert "container_" not in str(get_last_prompt(sim).body)


def test_container_id_is_merged_with_configured_skills(create_session, sim):
    session = create_session(OPUS, tools=[CODE], options={"container": {"skills": []}})
    sim.script(CODE_REPLY)
    session.run("Save a file.")
    session.run("Read it.")
    assert get_last_prompt(sim).body["container"].keys() == {"id", "skills"}


def test_expired_container_is_replaced(session, sim):
    sim.script(CONTAINER_EXPIRED, CODE_REPLY)
    session.run("Read it.")
    expired_request, retried_request = (exchange.prompt.body for exchange in sim.exchanges[-2:])
    assert "container" not in retried_request
    session.run("Again.")
    assert get_last_prompt(sim).body["container"] != expired_request["container"]


def test_container_error_is_retried_only_once(session, sim):
    sim.script(CONTAINER_EXPIRED, CONTAINER_EXPIRED)
    with pytest.raises(RequestError, match="Container not found"):
        session.run("Read it.")


def test_cost_is_unknown_after_code_execution(session):
    assert session.cost is None
