"""The `id`, `created_at` and `model` of messages."""

from datetime import UTC, datetime

import pytest
from support import GPT, OPUS, every_session_class, resolve_result

from harness import ConfigError, Message, Session


def list_metadata(session):
    return [(message.id, message.created_at, message.model) for message in session.messages]


def list_ids(session):
    return [message.id for message in session.messages]


@pytest.fixture
def session(create_two_turn_session):
    return create_two_turn_session(OPUS)


def test_every_message_has_its_own_id(session):
    assert len(set(list_ids(session)) - {None}) == 7


def test_every_message_has_the_time_of_the_clock(session, sim):
    assert {message.created_at for message in session.messages} == {datetime.fromtimestamp(sim.clock(), UTC)}


def test_a_reply_has_the_model_that_wrote_it(session, sim):
    session.switch(GPT, **sim.connection)
    session.run("Three.")
    assert [message.model for message in session.messages[-4:]] == [None, OPUS, None, GPT]


def test_metadata_survives_compaction_forks_storage_and_import(session, create_session, sim):
    expected = list_metadata(session)
    session.compact()
    assert list_metadata(session) == expected
    assert list_metadata(session.fork()) == expected
    assert list_metadata(Session.loads(session.dumps(), **sim.connection)) == expected
    imported = create_session(OPUS, messages=session.messages)
    assert list_metadata(Session.loads(imported.dumps(), **sim.connection)) == expected


@pytest.mark.parametrize("is_compacted", [False, True])
@pytest.mark.parametrize("index", [1, 3, 4, 6])
def test_a_rewind_keeps_earlier_ids_and_reuses_none(session, index, is_compacted):
    before = list_metadata(session)
    if is_compacted:
        session.compact()
    session.rewind(index)
    session.run()
    assert list_metadata(session)[:index] == before[:index]
    assert set(list_ids(session)[index:]).isdisjoint(message_id for message_id, _, _ in before)


def test_imported_messages_get_unique_ids_and_no_time(create_session):
    messages = [Message("user", "One.", id="a"), Message("assistant", "Two.", id="a"), Message("user", "Three.")]
    session = create_session(OPUS, messages=messages)
    assert list_ids(session)[0] == "a"
    assert len(set(list_ids(session)) - {None}) == 3
    assert {message.created_at for message in session.messages} == {None}


@pytest.mark.parametrize("fields", [{"id": 1}, {"model": 1}, {"created_at": "today"}])
def test_invalid_imported_metadata_is_rejected(create_session, fields):
    with pytest.raises(ConfigError, match=r"messages\[0\]"):
        create_session(OPUS, messages=[Message("user", "One.", **fields)])


@every_session_class
def test_a_prompt_can_have_the_id_that_the_caller_chose(create_session, sim, kind):
    session = create_session(OPUS, kind)
    resolve_result(session.run("Go.", message_id="mine"))
    assert list_ids(session)[0] == "mine"
    assert session.messages[0].created_at is not None

    resolve_result(session.compact())
    resumed = kind.loads(session.dumps(), **sim.connection)
    with pytest.raises(ConfigError, match="already has"):
        resolve_result(resumed.run("Go.", message_id="mine"))


@pytest.mark.parametrize(("prompt", "message_id"), [("Go.", ""), ("Go.", 1), ("Go.", "x" * 256), (None, "a")])
def test_an_invalid_message_id_is_rejected(create_session, prompt, message_id):
    with pytest.raises(ConfigError, match="message_id"):
        create_session(OPUS).run(prompt, message_id=message_id)
