"""Helpers for the tests of the log parsers."""

import json
import sqlite3
from contextlib import closing
from dataclasses import astuple

from support import ROOT

from harness.audit.logs import read_logs

SAMPLES = ROOT / "tests/fixtures/logs"


def read_requests(*paths, api=None):
    with read_logs(paths, api) as log:
        return list_replayable_requests(log), {reason.name: skipped.count for reason, skipped in log.skipped.items()}


def summarize_requests(requests):
    return [(request.api, request.body, request.time, request.receipt) for request in requests]


def load_sample(name):
    text = (SAMPLES / name).read_text()
    return [json.loads(line) for line in text.splitlines()] if name.endswith(".jsonl") else json.loads(text)


def encode_json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def build_chat_body(text="Hello.", **fields):
    return {"model": "gpt-5.4", "messages": [{"role": "user", "content": text}], **fields}


SESSION_SAMPLES = ROOT / "tests/fixtures/session_logs"


def read_session_requests(*paths, **options):
    """Return the requests of `paths`, or of the home directory if there are none, and the closed log."""
    with read_logs(paths or None, **options) as log:
        return list(log.read_all_requests()), log


def list_token_counts(requests):
    return [astuple(request.receipt.usage) for request in requests]


def load_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def create_opencode_database(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((SESSION_SAMPLES / "opencode/opencode.sql").read_text())
    return path


def list_replayable_requests(log):
    return [request for request in log.read_all_requests() if not (request.skip_reason or request.program)]
