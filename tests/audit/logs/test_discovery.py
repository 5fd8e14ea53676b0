"""Finding session logs in the home directory and in named directories, and formats from plugins."""

import os
import shutil
import subprocess
import sys

import pytest
from log_support import SAMPLES, SESSION_SAMPLES, create_opencode_database, read_session_requests

from harness import ConfigError
from harness.plugin import hookimpl
from harness.providers.plugin_registry import PluginRegistry

FILE_COUNTS = {"Claude Code": 4, "Codex": 3, "pi": 2, "Gemini CLI": 2, "opencode": 1}
REQUEST_COUNT = 38
PLUGIN_SOURCE = """
from pathlib import Path
from harness.plugin import LogFormat, LoggedRequest, LogLocation, Receipt, Usage, hookimpl

class NotebookFormat(LogFormat):
    name = "Notebook"

    def list_directories(self):
        return [Path.home() / "notebooks"]

    def matches_file(self, file):
        return "notebook" in file.first_row

    def read_requests(self, file):
        for line, row in file.read_rows(dict):
            receipt = Receipt(Usage(input=row["tokens"]))
            yield LoggedRequest(LogLocation(file.name, line), "", row["model"], receipt=receipt, conversation_id="a")

@hookimpl
def harness_log_formats():
    return [NotebookFormat()]
"""


def install_samples(claude, codex, pi, gemini, data):
    for name, directory in {"claude-code": claude, "codex": codex, "pi": pi, "gemini-cli": gemini / ".gemini"}.items():
        shutil.copytree(SESSION_SAMPLES / name, directory)
    create_opencode_database(data / "opencode/opencode.db")


@pytest.fixture
def home(home_directory):
    names = (".claude", ".codex", ".pi/agent", "", ".local/share")
    install_samples(*(home_directory / name for name in names))
    return home_directory


def test_every_programs_logs_are_found(home):
    requests, log = read_session_requests()
    assert log.file_counts == FILE_COUNTS
    assert len(requests) == REQUEST_COUNT
    assert len({request.conversation_id for request in requests}) == len(FILE_COUNTS)
    assert [request.time for request in requests] == sorted(request.time for request in requests)


def test_each_programs_variable_names_its_directory(home_directory, tmp_path, monkeypatch):
    variables = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "GEMINI_CLI_HOME", "XDG_DATA_HOME")
    install_samples(*(tmp_path / name for name in variables))
    for name in variables:
        monkeypatch.setenv(name, str(tmp_path / name))
    assert read_session_requests()[1].file_counts == FILE_COUNTS


def test_a_named_directory_is_searched_and_its_other_files_are_ignored(home):
    (home / "notes.txt").write_text("Not a log.")
    (home / "image.png").write_bytes(bytes(range(256)))
    (home / "loop").symlink_to(home)
    os.mkfifo(home / "pipe.jsonl")
    _, log = read_session_requests(home, home / ".codex")
    assert log.file_counts == FILE_COUNTS
    assert log.unreadable == []


def test_reading_changes_no_file(home):
    def list_files():
        return {path: path.stat().st_mtime_ns for path in home.rglob("*") if path.is_file()}

    expected = list_files()
    read_session_requests()
    assert list_files() == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".pi/agent/sessions/new.jsonl", '{"type":"session","id":"a","version":9}\n'),
        (".claude/projects/project/binary.jsonl", "\0" * 100),
        (".codex/sessions/corrupt.jsonl.zst", "not zstd"),
        (".codex/sessions/header.jsonl", '{"type":"session_meta","payload":[1]}\n'),
        (".local/share/opencode/opencode-dev.db", "SQLite format 3\0 and no more"),
        (".gemini/tmp/project/chats/link.jsonl", None),
    ],
)
def test_an_unreadable_file_is_named_and_the_others_are_read(home, name, content):
    if content is None:
        (home / name).symlink_to("missing")
    else:
        (home / name).write_text(content)
    requests, log = read_session_requests()
    [message] = log.unreadable
    assert name in message
    assert len(requests) == REQUEST_COUNT


def test_an_empty_home_directory_gives_the_searched_directories(home_directory):
    with pytest.raises(ConfigError, match=r"Found no session log with requests in .*\.claude/projects, .*\.codex/"):
        read_session_requests()


def test_since_omits_earlier_requests_and_does_not_open_older_files(home):
    requests, _ = read_session_requests()
    since = requests[20].time
    for path in home.rglob("*"):
        os.utime(path, (since + 1, since + 1))
    old_path = home / ".claude/projects/old.jsonl"
    old_path.write_text("Not JSON.")
    os.utime(old_path, (since - 1, since - 1))
    recent_requests, log = read_session_requests(since=since)
    assert [request.id for request in recent_requests] == [request.id for request in requests[20:]]
    assert log.unreadable == []


def test_since_applies_to_request_logs():
    requests, _ = read_session_requests(SAMPLES / "record.jsonl")
    assert len(read_session_requests(SAMPLES / "record.jsonl", since=requests[1].time)[0]) == len(requests) - 1


def test_progress_increases_to_the_total_size(home):
    updates = []
    read_session_requests(on_progress=lambda *update: updates.append(update))
    total_size = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    assert updates == sorted(updates)
    assert updates[-1] == (total_size, total_size)


def test_an_installed_plugin_adds_a_format(home_directory, tmp_path):
    (tmp_path / "notebook_logs.py").write_text(PLUGIN_SOURCE)
    (tmp_path / "notebook-1.dist-info").mkdir()
    (tmp_path / "notebook-1.dist-info/METADATA").write_text("Name: notebook\nVersion: 1\n")
    (tmp_path / "notebook-1.dist-info/entry_points.txt").write_text("[harness]\nnotebook = notebook_logs\n")
    (home_directory / "notebooks").mkdir()
    (home_directory / "notebooks/run.jsonl").write_text('{"notebook": 1, "model": "claude-opus-5", "tokens": 1000000}')
    command = [sys.executable, "-m", "harness.cli", "audit"]
    output = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(tmp_path)}, text=True)
    assert "Notebook" in output
    assert "$5.00" in output


def test_a_plugin_with_an_invalid_format_is_skipped(caplog):
    class InvalidPlugin:
        @hookimpl
        def harness_log_formats(self):
            return ["text"]

    formats = PluginRegistry([InvalidPlugin()]).load_log_formats()
    assert {each.name for each in formats} == {"Claude Code", "Codex", "Gemini CLI"}
    assert "'InvalidPlugin' failed in harness_log_formats" in caplog.text
