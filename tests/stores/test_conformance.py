"""The conformance suite that every journal backend must pass."""

import asyncio
import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import wait_until
from support import LONG_SYSTEM_PROMPT, OPUS, PNG

from harness import (
    AsyncSession,
    JournalBusyError,
    JournalError,
    JournalExistsError,
    JournalNotFoundError,
    Session,
    Store,
)
from harness.engine.journal.records import JournalRecord
from harness.stores.file_journal import FileJournal
from harness.stores.journal import JournalTail
from harness.testing import Call, assert_append_only

A, B, C = (JournalRecord("said", f'{{"text":"{text} :name {{now}} %s \\u0000"}}') for text in "abc")
CHECKPOINT = JournalRecord("checkpoint", "{}")


@pytest.fixture(params=["file", "sqlite", "postgresql", "pgbouncer"])
def get_journal(request, create_database_url, tmp_path):
    """Return a factory that creates a new `Journal` instance for a conversation name."""
    if request.param == "file":
        yield lambda name="chat": FileJournal(tmp_path / name)
        return
    with Store(create_database_url(request.param), hold=1) as store:
        yield lambda name="chat": store[name]


def write_batches(journal, *batches):
    with contextlib.closing(journal):
        journal.create()
        position = 0
        for batch in batches:
            journal.append_records(position, batch)
            position += len(batch)


def read_tail(journal):
    with contextlib.closing(journal):
        return journal.open()


def is_unlocked(journal):
    with contextlib.suppress(JournalBusyError):
        return read_tail(journal)
    return False


def test_records_are_read_in_order_and_conversations_are_isolated(get_journal):
    write_batches(get_journal(), [A, B], [C])
    write_batches(get_journal("other"), [C])
    with contextlib.closing(get_journal()) as reopened:
        assert reopened.open() == JournalTail([A, B, C])
        reopened.append_records(3, [A])
    assert read_tail(get_journal()) == JournalTail([A, B, C, A])
    assert read_tail(get_journal("other")) == JournalTail([C])


def test_open_reads_from_the_last_checkpoint_and_skipped_records_are_readable_after_close(get_journal):
    write_batches(get_journal(), [A], [CHECKPOINT, B], [C, CHECKPOINT, A], [B])
    opened = get_journal()
    assert read_tail(opened) == JournalTail([CHECKPOINT, A, B], skipped_count=4)
    assert opened.read_skipped_records(4) == [A, CHECKPOINT, B, C]


def test_a_retried_append_overwrites_the_earlier_attempt(get_journal):
    with contextlib.closing(get_journal()) as writer:
        writer.create()
        writer.append_records(0, [A])
        writer.append_records(1, [B, CHECKPOINT, B])
        writer.append_records(1, [C])
        writer.append_records(2, [A])
    assert read_tail(get_journal()) == JournalTail([A, C, A])


def test_missing_existing_locked_and_closed_journals_raise_distinct_errors(get_journal):
    with pytest.raises(JournalNotFoundError):
        read_tail(get_journal())
    write_batches(get_journal(), [A])
    with pytest.raises(JournalExistsError):
        get_journal().create()
    with contextlib.closing(get_journal()) as owner:
        owner.open()
        for operation in (read_tail, write_batches):
            with pytest.raises(JournalBusyError):
                operation(get_journal())
        owner.append_records(1, [B])
    owner.close()
    with pytest.raises(JournalError, match="closed"):
        owner.append_records(2, [C])
    assert read_tail(get_journal()) == JournalTail([A, B])


def test_a_conversation_without_records_is_not_stored(get_journal):
    write_batches(get_journal())
    with pytest.raises(JournalNotFoundError):
        read_tail(get_journal())
    write_batches(get_journal(), [A])


def test_concurrent_writers_lose_no_record(get_journal):
    write_batches(get_journal(), [A])

    def append_record(_):
        while True:
            with contextlib.suppress(JournalBusyError), contextlib.closing(get_journal()) as journal_instance:
                return journal_instance.append_records(len(journal_instance.open().records), [B])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append_record, range(20)))
    assert read_tail(get_journal()) == JournalTail([A] + [B] * 20)


@contextlib.contextmanager
def fork_child(action):
    """Fork a child that calls `action`, and keep it alive until the block exits."""
    read_end, write_end = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            action()
            os.write(write_end, b"done")
            signal.pause()
        finally:
            os._exit(1)
    os.close(write_end)
    try:
        assert os.read(read_end, 4) == b"done"
        yield
    finally:
        os.close(read_end)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def test_a_killed_process_loses_its_lease(get_journal):
    write_batches(get_journal(), [A])
    child_journal = get_journal()
    with fork_child(lambda: (child_journal.open(), child_journal.append_records(1, [B]))):
        assert not is_unlocked(get_journal())
    wait_until(lambda: is_unlocked(get_journal()), "the lease is released")
    assert read_tail(get_journal()) == JournalTail([A, B])


def test_a_forked_child_neither_releases_nor_renews_the_parents_lease(get_journal):
    write_batches(get_journal(), [A])
    owner = get_journal()
    owner.open()
    with fork_child(lambda: None), fork_child(owner.close):
        assert not is_unlocked(get_journal())
        owner.append_records(1, [B])
        owner.close()
        assert read_tail(get_journal()) == JournalTail([A, B])


def test_a_session_resumes_after_an_approval_and_a_compaction(get_journal, create_session, sim, stub_tools):
    tools = [stub_tools.create_tool("pay", approval=True), stub_tools.other]
    with create_session(OPUS, tools=tools, system=LONG_SYSTEM_PROMPT, journal=get_journal()) as session:
        sim.script(Call("pay"))
        session.run(["Pay \0 ünï.", PNG])
        session.retract("other")
    with Session.resume(get_journal(), tools=tools, clock=sim.clock, **sim.connection) as session:
        session.approve(session.pending[0])
        session.run()
        assert_append_only(sim)
        session.compact()
    with Session.resume(get_journal(), tools=tools, **sim.connection) as resumed:
        assert resumed.offered == {"pay"}
        assert resumed.cost == session.cost
        assert stub_tools.executed == ["pay"]
        assert resumed.messages == session.messages


def test_50_async_sessions_do_no_io_on_the_event_loop(get_journal, sim, stub_tools):
    threads = set()

    def get_instrumented_journal(name):
        """Return the real journal, instrumented to record the thread of each I/O call."""
        journal = get_journal(name)

        class InstrumentedJournal(type(journal)):
            def get_session_journal(self):
                return self

            def __getattribute__(self, method):
                if method in ("create", "open", "append_records", "read_skipped_records", "close"):
                    threads.add(threading.current_thread())
                return super().__getattribute__(method)

        journal.__class__ = InstrumentedJournal
        return journal

    async def run_conversation(name, options):
        async with await AsyncSession.acreate(OPUS, journal=get_instrumented_journal(name), **options) as session:
            session.approve((await session.run("Go.")).pending[0])
            session.retract("other")
        async with await AsyncSession.aresume(get_instrumented_journal(name), **options) as session:
            return (await session.run()).text, session.offered

    async def main():
        import anthropic

        async with anthropic.AsyncAnthropic(base_url=sim.url, api_key="dummy") as client:
            options = {"tools": [stub_tools.create_tool("pay", approval=True), stub_tools.other], "client": client}
            return await asyncio.gather(*(run_conversation(f"chat-{number}", options) for number in range(50)))

    sim.respond = lambda prompt: "Done." if prompt.results else Call("pay")
    assert asyncio.run(main()) == [("Done.", {"pay"})] * 50
    assert threads
    assert threading.current_thread() not in threads


def test_a_cancelled_aresume_releases_the_lease(get_journal, create_session, sim):
    create_session(OPUS, journal=get_journal()).close()
    opened, cancelled = threading.Event(), threading.Event()

    def iter_tools_slowly():
        opened.set()
        cancelled.wait()
        yield from ()

    async def main():
        task = asyncio.create_task(AsyncSession.aresume(get_journal(), tools=iter_tools_slowly(), **sim.connection))
        await asyncio.to_thread(opened.wait)
        task.cancel()
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.to_thread(wait_until, lambda: is_unlocked(get_journal()), "the lease is released", 10)

    asyncio.run(main())
