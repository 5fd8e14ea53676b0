"""Journal files and `dumps()` texts of format 2 open, and continue with the prefix that release 0.2.0 would send."""

import json
import shutil

import frozen_agent
import pytest

from harness import Session
from harness.stores import text_format
from harness.testing.append_only import find_body_difference

DIRECTORY = frozen_agent.FIXTURE_DIRECTORY / "journals"
JOURNALS = sorted([*DIRECTORY.glob("*.jsonl"), *DIRECTORY.glob("*.dumps")])
FORMAT_2_RECORD_TYPES = {
    *("settings", "phrases", "dropped", "restarted", "forked", "checkpoint", "defined", "changed", "set_aside"),
    *("said", "instructed", "blamed", "imported", "rewound", "compacted", "planned", "answered", "billed"),
    *("progressed", "edited", "suspended", "decided", "finished"),
}


def parse_records(text):
    return [(record["type"], record["data"]) for record in map(json.loads, text.splitlines()) if "type" in record]


def select_stored_keys(new, stored):
    """Return `new` without the keys, at any depth, that `stored` does not have."""
    if isinstance(stored, dict):
        return {key: select_stored_keys(new[key], value) for key, value in stored.items()}
    if isinstance(stored, list | tuple):
        return type(stored)(select_stored_keys(*pair) for pair in zip(new, stored, strict=True))
    return new


@pytest.fixture(params=JOURNALS, ids=lambda path: path.name)
def journal_path(request):
    return request.param


@pytest.fixture
def expected(journal_path):
    return frozen_agent.read_json(journal_path.with_suffix(".expected.json"))


@pytest.fixture
def session(journal_path, expected, simulator, tmp_path):
    arguments = frozen_agent.get_resume_arguments(expected["model"], simulator)
    if journal_path.suffix == ".dumps":
        session = Session.loads(journal_path.read_text(), **arguments)
    else:
        session = Session.resume(shutil.copy(journal_path, tmp_path), **arguments)
    with session:
        yield session


def test_the_fixtures_have_every_record_type():
    record_types = {record_type for path in JOURNALS for record_type, _ in parse_records(path.read_text())}
    assert record_types == FORMAT_2_RECORD_TYPES


def test_a_journal_opens_with_its_state(session, expected):
    assert frozen_agent.describe_session(session) == expected["state"]


def test_a_journal_continues_with_the_same_prompt(session, expected, simulator):
    body = frozen_agent.continue_session(session, simulator)
    assert find_body_difference(expected["next_request"], body) is None
    assert find_body_difference(body, expected["next_request"]) is None


def test_every_stored_field_is_written_again_with_its_value(session, journal_path):
    stored_records = parse_records(journal_path.read_text())
    new_records = parse_records(session.dumps())[: len(stored_records)]
    assert select_stored_keys(new_records, stored_records) == stored_records


def test_the_messages_have_distinct_ids(session):
    assert len({message.id for message in session.messages} - {None}) == len(session.messages)


def test_the_ids_are_the_same_in_every_process(session, journal_path, expected, simulator):
    stored = text_format.parse_journal(
        journal_path.read_bytes().rpartition(b'{"end"')[0] or journal_path.read_bytes(), ""
    )
    text = text_format.dumps(stored.records).replace('"version": 3', '"version": 2', 1)
    other = Session.loads(text, **frozen_agent.get_resume_arguments(expected["model"], simulator))
    assert [message.id for message in other.messages] == [message.id for message in session.messages]


def test_the_time_of_an_old_user_message_is_unknown(session):
    assert {message.created_at for message in session.messages if message.role == "user"} == {None}


def test_the_ids_survive_appending_and_reloading(session, expected, simulator):
    old_ids = [message.id for message in session.messages]
    frozen_agent.continue_session(session, simulator)
    reloaded = Session.loads(session.dumps(), **frozen_agent.get_resume_arguments(expected["model"], simulator))
    assert [message.id for message in reloaded.messages][: len(old_ids)] == old_ids
