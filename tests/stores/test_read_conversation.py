"""`read_conversation` follows a journal of any backend, without opening it."""

import asyncio
import shutil

import frozen_agent
import pytest
from support import OPUS

from harness import (
    JournalError,
    JournalNotFoundError,
    ProviderError,
    Session,
    Store,
    TextDelta,
    aread_conversation,
    read_conversation,
)
from harness.testing import Call, Fault

FROZEN_JOURNALS = sorted((frozen_agent.FIXTURE_DIRECTORY / "journals").glob("claude-fable*.jsonl"))


@pytest.fixture(params=["file", "sqlite", "postgresql"])
def store(request, create_database_url):
    if request.param == "file":
        yield None
        return
    with Store(create_database_url(request.param)) as store:
        yield store


@pytest.fixture
def journal(store, path):
    return path if store is None else store["chat"]


def advance_to_text(stream):
    while not isinstance(next(stream), TextDelta):
        pass


def list_message_fields(source):
    return [(message, message.id, message.created_at, message.model) for message in source.messages]


def test_a_snapshot_during_a_call_shows_the_run_in_progress(create_session, sim, stub_tools, journal):
    snapshots = []
    stub_tools.create_tool("look", lambda: snapshots.append(read_conversation(journal)))
    sim.script(Call("look"))
    create_session(OPUS, tools=[stub_tools.look], journal=journal).run("Go.")
    assert [message.role for message in snapshots[0].messages] == ["user", "assistant"]
    assert snapshots[0].is_running
    assert not read_conversation(journal).is_running


def test_a_snapshot_during_a_request_has_the_prompt(create_session, journal):
    with create_session(OPUS, journal=journal).stream("Go.") as stream:
        advance_to_text(stream)
        assert [message.text for message in read_conversation(journal).messages] == ["Go."]
    assert not read_conversation(journal).is_running


def test_polling_matches_the_session_after_every_change(create_session, sim, stub_tools, journal):
    stub_tools.create_tool("pay", approval=True)
    session = create_session(OPUS, tools=[stub_tools.pay, stub_tools.create_tool("files.read")], journal=journal)
    sim.script(Call("files_read"), Call("pay"))
    for apply_change in [
        lambda: session.run("One."),
        lambda: session.approve(session.pending[0]),
        session.run,
        lambda: session.retract("pay"),
        lambda: (session.rewind(-1), session.run()),
        session.compact,
        lambda: session.say("Two."),
        lambda: session.rewind(3),
    ]:
        apply_change()
        snapshot = read_conversation(journal)
        assert list_message_fields(snapshot) == list_message_fields(session)
        assert snapshot.pending == session.pending
        assert snapshot.offered == session.offered
        assert snapshot.cost == session.cost


def test_a_failed_run_is_not_running(create_session, sim, journal):
    sim.script(Fault(500))
    with pytest.raises(ProviderError):
        create_session(OPUS, journal=journal, max_retries=0).run("Go.")
    assert not read_conversation(journal).is_running


def test_a_missing_conversation_raises(journal):
    with pytest.raises(JournalNotFoundError):
        asyncio.run(aread_conversation(journal))


def test_a_recreated_conversation_replaces_the_cached_one(create_session, store, journal):
    for prompt in ("Old.", "New."):
        with create_session(OPUS, tools=[], journal=journal) as session:
            session.run(prompt)
            session.instruct("Be brief.")
        assert read_conversation(journal).messages[0].text == prompt
        if store is None:
            journal.unlink()
        else:
            del store["chat"]


def test_a_run_whose_lease_is_gone_is_not_running(sim, create_database_url):
    store = Store(create_database_url("sqlite"))
    stream = Session(OPUS, journal=store["chat"], **sim.connection).stream("Go.")
    advance_to_text(stream)
    store.close()
    assert not read_conversation(store["chat"]).is_running
    with pytest.raises(JournalError):
        list(stream)


def test_a_file_is_readable_at_every_length_of_its_last_lines(create_session, path, tmp_path):
    create_session(OPUS, journal=path).run("Go.")
    data, copy = path.read_bytes(), tmp_path / "copy.jsonl"
    counts = []
    for size in [*range(data.index(b'"planned"'), len(data), 7), len(data) - 1, len(data)]:
        copy.write_bytes(data[:size])
        counts.append(len(read_conversation(copy).messages))
    assert counts == sorted(counts)
    assert set(counts) == {1, 2}


def test_a_file_before_its_first_write_does_not_exist(path):
    path.touch()
    with pytest.raises(JournalNotFoundError):
        read_conversation(path)


def test_a_corrupt_file_raises(create_session, path):
    create_session(OPUS, journal=path).run("Go.")
    path.write_bytes(path.read_bytes().replace(b"Go.", b"No."))
    with pytest.raises(JournalError, match="corrupt at line"):
        read_conversation(path)


@pytest.mark.parametrize("frozen_path", FROZEN_JOURNALS, ids=lambda path: path.name)
def test_an_old_file_is_unchanged_and_keeps_its_ids_when_resumed(frozen_path, path, sim):
    shutil.copy(frozen_path, path)
    snapshot = read_conversation(path)
    assert path.read_bytes() == frozen_path.read_bytes()
    with Session.resume(path, **frozen_agent.get_resume_arguments("claude-fable-5-2", sim)) as session:
        assert list_message_fields(session) == list_message_fields(snapshot)
        frozen_agent.continue_session(session, sim)
        assert list_message_fields(read_conversation(path)) == list_message_fields(session)
