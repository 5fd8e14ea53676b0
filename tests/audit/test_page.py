"""The HTML page of `harness audit`."""

import re

import pytest
from audit_support import audit_files, run_audit_command
from session_log_support import Transcript

from harness import ConfigError
from harness.audit.output import charts


@pytest.fixture
def render_page(tmp_path):
    def render_page(transcript):
        run_audit_command(transcript.write_file(tmp_path), "--html", tmp_path / "page.html")
        return (tmp_path / "page.html").read_text()

    return render_page


def test_each_miss_is_labelled(render_page):
    transcript = Transcript().add_responses(3).add_responses(pause=900, is_miss=True).add_responses(2)
    text = " ".join(render_page(transcript.add_responses(2, is_miss=True)).split())
    assert "The cache expired between requests. Request 4, idle for 15 minutes: $0.1495" in text
    assert "The log does not show the cause. Requests 7 to 8" in text


def test_the_page_quotes_no_message_and_loads_nothing(render_page):
    page = render_page(Transcript().add_responses(3))
    assert "private" not in page
    assert not re.search(r"<script|src=|href=|url\(|@import", page)


def test_names_from_the_log_stay_text(render_page, tmp_path):
    name = '"><img onerror=x>\x1b[2J\u202e'
    transcript = Transcript(name).add_responses()
    transcript.model = name
    page = render_page(transcript.add_responses(is_miss=True))
    text = run_audit_command(tmp_path / "session.jsonl", "--by", "conversation")
    assert "&lt;img onerror=x&gt;" in page
    assert "<img" not in page
    assert not re.search("[\x1b\u202e]", page + text)


def test_a_long_conversation_keeps_its_misses_in_a_bounded_chart(tmp_path, monkeypatch):
    monkeypatch.setattr(charts, "MAX_COLUMNS", 10)
    transcript = Transcript(size=0).add_responses(44).add_responses(is_miss=True).add_responses(55)
    [conversation] = audit_files(transcript.write_file(tmp_path)).list_conversations()
    path = charts.build_chart(conversation).paths["written"]
    assert path.count("H") == 2 * 10
    assert "V55.0H50.00" in path  # The miss wrote 90,000 tokens, on an axis of 200,000.


def test_the_page_cannot_overwrite_its_log(tmp_path):
    path = Transcript().add_responses().write_file(tmp_path)
    with pytest.raises(ConfigError, match="would overwrite the log"):
        run_audit_command(path, "--html", path)
