"""Seeded fuzzing of the sample logs: each is either read or rejected with a library error."""

import gzip
import json
import os
import random

import pytest
from audit_support import audit_files, rank_report
from log_support import SAMPLES, SESSION_SAMPLES

from harness import ConfigError, LimitError
from harness.audit.output.charts import build_chart
from harness.audit.output.export import serialize_report
from harness.cli.audit import render_text

RECORDS = (SAMPLES / "record.jsonl").read_bytes().splitlines(keepends=True)
BODY = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "1"}], "stream": False, "temperature": 0.5}
RESPONSE = {"choices": [{"message": {"content": "Hi."}}], "usage": {"prompt_tokens": 20, "completion_tokens": 2}}
INVALID_VALUES = [None, True, -1, 0, 0.5, 1e308, 10**30, float("nan"), "", "x", "\ud83d", "[", [], [None], {}, [{}]]
SAMPLE_NAMES = sorted(path.name for path in SAMPLES.glob("*") if path.suffix in (".jsonl", ".json", ".har", ".yaml"))


def mutate_value(value, generator):
    """Replace or delete one value at a random depth, also inside a string that holds JSON."""
    if isinstance(value, str) and value.startswith(('{"', "[{")) and generator.random() < 0.9:
        return json.dumps(mutate_value(json.loads(value), generator))
    if not isinstance(value, dict | list) or not value or generator.random() < 0.05:
        return generator.choice(INVALID_VALUES)
    keys = list(value) if isinstance(value, dict) else range(len(value))
    [key] = generator.choices(keys, [len(str(value[key])) ** 0.5 + 1 for key in keys])
    value = value.copy()
    if generator.random() < 0.05:
        del value[key]
    else:
        value[key] = mutate_value(value[key], generator)
    return value


def mutate_bytes(data, generator):
    start = generator.randrange(len(data))
    end = start + generator.choice([0, 1, 20, len(data)])
    return data[:start] + generator.choice([b"", b"\n", b'"', b"{", b"*a ", b"\xff", data[:30]]) + data[end:]


def mutate_sample(name, generator):
    data = (SAMPLES / name).read_bytes()
    if name.endswith((".yaml", ".json")) or generator.random() < 0.2:
        return mutate_bytes(generator.choice([bytes, bytes, gzip.compress])(data), generator)
    entries = [json.loads(line) for line in (data.splitlines() if name.endswith(".jsonl") else [data])]
    return "\n".join(json.dumps(mutate_value(entry, generator)) for entry in entries).encode()


def audit_in_every_format(path):
    """Return the audit's text, or the message of the error that rejected the file."""
    try:
        report = audit_files(path)
        ranking = rank_report(report)
        json.dumps(serialize_report(report, ranking), default=float, allow_nan=False)
    except (ConfigError, LimitError) as error:
        return str(error)
    return render_text(report, ranking) + str(list(map(build_chart, report.list_conversations())))


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_a_mutated_log_is_read_or_rejected_without_quoting_a_key(tmp_path, name):
    generator = random.Random(name)
    for _ in range(10):
        (tmp_path / name).write_bytes(mutate_sample(name, generator))
        assert "sk-sample" not in audit_in_every_format(tmp_path / name)


@pytest.mark.parametrize("name", ["claude-code", "codex", "codex-0.125", "gemini-cli", "pi", "opencode"])
def test_a_mutated_session_log_is_read_or_rejected(tmp_path, name):
    generator, path = random.Random(name), max((SESSION_SAMPLES / name).rglob("*.json*"), key=os.path.getsize)
    texts = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
    for _ in range(10):
        rows = [mutate_value(row, generator) if generator.random() < 0.6 else row for row in map(json.loads, texts)]
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        assert audit_in_every_format(tmp_path / name)


@pytest.mark.parametrize(
    "entry",
    [
        {"request": BODY, "response": {**RESPONSE, "id": [None]}},
        {"request": {**BODY, "messages": [{"role": "user", "content": [{"type": "text", "text": [None]}]}]}},
    ],
    ids=["response id", "text"],
)
def test_a_list_in_a_string_field_does_not_affect_other_entries(tmp_path, entry):
    (tmp_path / "log").write_bytes(RECORDS[0] + json.dumps(entry).encode())
    assert audit_files(tmp_path / "log").counts.with_tools == 1
