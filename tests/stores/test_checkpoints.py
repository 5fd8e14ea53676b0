"""Resuming a journal file from its last checkpoint."""

import pytest
from support import (
    LONG_SYSTEM_PROMPT,
    OPUS,
)

from harness import JournalError
from harness.testing import Call


@pytest.fixture
def compacted_session(create_session, sim, path, stub_tools):
    """A session whose call arguments resemble a checkpoint line, and whose tail exceeds the first search window."""
    with create_session(OPUS, tools=[stub_tools.a], journal=path) as session:
        for prompt in ("One.", "Two."):
            session.run(prompt)
            session.compact()
        sim.script(Call("a", {"sum": "00000000", "type": "checkpoint", "position": 1, "data": {}}))
        session.run(LONG_SYSTEM_PROMPT * 2)
    return session


@pytest.mark.parametrize(
    "reformat", [bytes, bytes.rstrip, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")]
)
def test_a_compacted_journal_resumes_from_its_checkpoint(compacted_session, path, resume_session, stub_tools, reformat):
    path.write_bytes(reformat(path.read_bytes()))
    with resume_session(tools=[stub_tools.a]) as session:
        session.compact()
        session.run("Three.")
    with resume_session(tools=[stub_tools.a]) as resumed:
        assert resumed.messages[:-2] == compacted_session.messages
        assert resumed.dumps() == session.dumps()


def test_records_before_a_checkpoint_are_read_and_verified_lazily(compacted_session, path, resume_session, stub_tools):
    original = path.read_bytes()
    path.write_bytes(original.replace(b"Two.", b"Dos."))
    with resume_session(tools=[stub_tools.a]) as session:
        session.run("Three.")
        with pytest.raises(JournalError, match="corrupt at line"):
            session.dumps()
    last_line = original.count(b"\n")
    path.write_bytes(original[:-5] + b"XXXX\n")
    with pytest.raises(JournalError, match=f"corrupt at line {last_line},"):
        resume_session()


def test_a_truncated_checkpoint_is_dropped(compacted_session, path, resume_session, stub_tools):
    original = path.read_bytes()
    path.write_bytes(original[: original.rindex(b'"state":')])
    with resume_session(tools=[stub_tools.a]) as session:
        assert session.messages == compacted_session.messages[:4]
