"""A value that is mistaken for a journal's path gets an error that names the fix, and does not quote the value."""

import pytest

from harness import JournalError, Session, read_conversation

MODEL = "claude-opus-5"
OPEN_FUNCTIONS = [read_conversation, Session.resume]


@pytest.fixture
def dumps_text(create_session):
    session = create_session(MODEL)
    session.run("A confidential question about https://example.com.")
    return session.dumps()


@pytest.mark.parametrize("open_journal", [*OPEN_FUNCTIONS, lambda journal: Session(MODEL, journal=journal)])
def test_a_database_url_is_rejected_without_its_password(open_journal):
    with pytest.raises(JournalError, match=r"Store\(url\)") as caught:
        open_journal("postgresql://ada:hunter2@127.0.0.1/chats")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("open_journal", OPEN_FUNCTIONS)
def test_a_dumps_text_is_rejected_without_its_messages(dumps_text, open_journal):
    with pytest.raises(JournalError, match=r"Session\.loads") as caught:
        open_journal(dumps_text)
    assert "confidential" not in str(caught.value)


@pytest.mark.parametrize("open_journal", OPEN_FUNCTIONS)
def test_a_file_with_a_dumps_text_is_not_reported_as_corrupt(dumps_text, open_journal, tmp_path):
    path = tmp_path / "saved.txt"
    path.write_text(dumps_text)
    with pytest.raises(JournalError, match=r"Session\.loads"):
        open_journal(path)
