"""A drop-in record of version 1 is audited completely, and can be appended to."""

import json
import shutil
import subprocess
import sys

import agents
import frozen_agent
import pytest

from harness import dropin

RECORD = frozen_agent.FIXTURE_DIRECTORY / "record.jsonl"


def run_audit(path):
    command = [sys.executable, "-m", "harness.cli", "audit", "--json", path]
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def test_every_entry_is_read_after_an_append(simulator, tmp_path):
    path = shutil.copy(RECORD, tmp_path)
    with dropin.http_client(record=path) as http_client:
        agents.Claude("claude-opus-5", simulator.url, http_client).run_step(["read"], "A new conversation.")
    with open(path) as file:
        entries = [json.loads(line) for line in file]

    report = run_audit(path)

    assert report["complete"]
    assert len(entries) == 16
    assert report["requests"] == 16
    assert report["conversations"] == 6
    # One stream has no usage, so the audit adds an estimate for it.
    assert report["cost"] == pytest.approx(sum(float(entry["cost"] or 0) for entry in entries), rel=0.05)
