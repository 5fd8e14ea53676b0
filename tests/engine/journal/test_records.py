"""Records match `docs/reference/journal.schema.json`, and a checkpoint is equivalent to a replay."""

import json
import runpy
import typing

import jsonschema_rs
import pytest
from support import GPT, OPUS, PNG, ROOT, get_last_prompt

from harness import Document, Message, ProviderError, Session, Skill, tool
from harness.engine.engine import Engine
from harness.engine.events import Checkpoint, Event
from harness.engine.journal import checkpoints, records
from harness.stores import text_format
from harness.testing import Call, Fault, Reply

SCHEMA = json.loads((ROOT / "docs/reference/journal.schema.json").read_text())


@pytest.fixture
def journal_text(create_session, sim, stub_tools):
    """The journal of a conversation that produces nearly every record type."""

    @tool(approval=True)
    def pay(amount: int) -> str:
        return "Paid."

    create_session.refusals_expected = True
    skill = Skill("style", description="How to write.", instructions="Plainly.")
    tools = [stub_tools.a, stub_tools.b, pay, skill]
    root = create_session(
        OPUS, tools=tools, messages=[Message("user", "Hello."), Message("assistant", "Hi.")], budget=9
    )
    root.run(["One.", PNG, Document.from_bytes(b"Some notes.")])
    session = root.fork()
    session.instruct("Be brief.")
    session.retract("b")
    sim.script(Call("pay", {"amount": 1}))
    session.approve(session.run("Two.").pending[0], arguments={"amount": 2})
    session.run()
    sim.off = ["betas"]
    sim.script(Reply(thinking="Hmm.", text="Fine."), Fault(400, "Could not process image"))
    session.run("Three.")
    with pytest.raises(ProviderError):
        session.run(["Four.", PNG])
    session.run("Five.")
    session.rewind(-1)
    session.compact(keep=1)
    session.switch(GPT, **sim.connection)
    session.run()
    return session.dumps()


def test_the_event_classes_match_the_published_schema():
    assert runpy.run_path(ROOT / "scripts/journal_schema.py")["build_record_schema"]() == SCHEMA
    assert set(records.EVENT_CLASSES.values()) == set(typing.get_args(Event))


def test_every_record_validates_against_the_schema_and_round_trips(journal_text):
    validator = jsonschema_rs.validator_for(SCHEMA)
    for line in journal_text.splitlines()[1:-1]:
        validator.validate(json.loads(line))
    stored_records = text_format.loads(journal_text).records
    assert [records.encode_event(records.decode_record(record)) for record in stored_records] == stored_records
    assert set(records.EVENT_CLASSES) - {record.type for record in stored_records} == {
        "run",
        "set_aside",
        "suspended",
        "decided",
    }


def test_restoring_a_checkpoint_equals_a_full_replay(journal_text):
    events = [records.decode_record(record) for record in text_format.loads(journal_text).records]
    (checkpoint_index,) = [index for index, event in enumerate(events) if isinstance(event, Checkpoint)]
    replayed_state, restored_state = Engine(events).state, Engine(events[checkpoint_index:]).state
    assert checkpoints.create_checkpoint(replayed_state) == checkpoints.create_checkpoint(restored_state)
    assert len(restored_state.ledger.entries) == 1
    assert len(replayed_state.ledger.entries) > 1


def test_a_checkpoint_of_another_version_is_ignored(journal_text, sim, stub_tools):
    unsupported_checkpoint = records.encode_event(Checkpoint(checkpoints.CHECKPOINT_VERSION + 1, "unreadable"))
    stored_records = [
        unsupported_checkpoint if record.type == records.CHECKPOINT_TYPE else record
        for record in text_format.loads(journal_text).records
    ]
    bodies = []
    for candidate_text in (journal_text, text_format.dumps(stored_records)):
        with Session.loads(
            candidate_text, tools=[stub_tools.a], model=GPT, clock=sim.clock, **sim.connection
        ) as session:
            session.run("Six.")
        bodies.append(get_last_prompt(sim).body)
    assert bodies[0] == bodies[1]
