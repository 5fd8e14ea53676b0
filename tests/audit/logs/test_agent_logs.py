"""The logs of coding agents give the usage that the simulator billed, with each response counted once."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from decimal import Decimal

import pytest
from log_support import (
    SESSION_SAMPLES,
    create_opencode_database,
    encode_json_lines,
    list_token_counts,
    load_rows,
    read_session_requests,
)
from support import DATA_DIRECTORY, needs_data

from harness import ConfigError
from harness.planning.pricing.costs import compute_cost
from harness.planning.pricing.prices import lookup_prices

# The uncached, read, written and output tokens of each request, as the simulator billed them.
BILLED_TOKENS = {
    "claude-code": [
        *[(3, 0, 20209, 55), (3, 20209, 484, 69), (3, 0, 14938, 53), (3, 20693, 334, 53), (3, 21027, 80, 53)],
        *[(2029, 21107, 55, 53), (2161, 21162, 0, 53), (3, 0, 20793, 53), (3, 20793, 80, 53)],
    ],
    "codex": [
        *[(3, 0, 11613, 17), (3, 11613, 41, 27), (3, 11654, 43, 2), (3, 11697, 9, 49)],
        *[(3, 0, 11821, 49), (3, 0, 11746, 49), (3, 0, 11762, 49)],
    ],
    "codex-0.125": [(7941, 0, 0, 19), (37, 7936, 0, 28), (113, 7936, 0, 2), (9243, 0, 0, 49)],
    "pi": [
        *[(3, 0, 2472, 44), (3, 2472, 396, 53), (723, 0, 0, 5), (3, 2464, 135, 53)],
        *[(607 + 350, 0, 0, 5 + 5), (3, 2464, 278, 53), (3, 2742, 61, 53)],
    ],
    "opencode": [
        *[(3, 0, 12049, 53), (3, 12049, 521, 57), (3, 0, 9322, 53), (3, 12570, 111, 53), (9285, 0, 0, 48)],
        *[(3, 12681, 5092, 53), (3, 0, 6320, 5), (3, 12040, 108, 53), (3, 0, 12841, 53)],
    ],
    "gemini-cli": [
        *[(6801, 0, 0, 53), (2325, 4751, 0, 28), (2957, 0, 0, 32)],
        *[(2121, 5026, 0, 48), (2377, 4751, 0, 48), (2063, 5078, 0, 48)],
    ],
    "gemini-cli-0.25": [(7076, 0, 0, 56), (1412, 6144, 0, 48), (1423, 6144, 0, 48), (1436, 6144, 0, 48)],
}
CLAUDE_CODE_LOG = next(SESSION_SAMPLES.glob("claude-code/projects/project/ecc*.jsonl"))
CODEX_LOG, CODEX_SUBAGENT_LOG = sorted(SESSION_SAMPLES.glob("codex-0.125/sessions/*"))
PI_LOG = min(SESSION_SAMPLES.glob("pi/sessions/project/*"))
GEMINI_LOG = next(SESSION_SAMPLES.glob("gemini-cli/tmp/project/chats/*.jsonl"))


@pytest.fixture
def read_sample(tmp_path):
    def read_sample(name):
        path = create_opencode_database(tmp_path / "opencode.db") if name == "opencode" else SESSION_SAMPLES / name
        requests, log = read_session_requests(path)
        assert not log.skipped
        assert not log.unreadable
        return requests

    return read_sample


@pytest.fixture
def read_rows(write_file):
    return lambda rows: read_session_requests(write_file(encode_json_lines(rows)))[0]


def sum_list_costs(requests):
    return sum(compute_cost(each.receipt, lookup_prices(each.api, each.model)).total for each in requests)


def build_claude_code_row(response_id="msg_1", usage=None, **fields):
    usage = {"input_tokens": 10, "output_tokens": 5, **(usage or {})}
    message = {"id": response_id, "model": "claude-opus-5", "usage": usage}
    return {"type": "assistant", "sessionId": "a", "timestamp": "2026-06-01T00:00:00Z", "message": message, **fields}


@pytest.mark.parametrize("name", BILLED_TOKENS)
def test_a_sample_has_the_billed_usage(read_sample, name):
    assert list_token_counts(read_sample(name)) == BILLED_TOKENS[name]


@pytest.mark.parametrize("name", BILLED_TOKENS)
def test_subagents_resumes_and_forks_are_one_conversation(read_sample, name):
    assert len({request.conversation_id for request in read_sample(name)}) == 1


@pytest.mark.parametrize(
    ("name", "index"), [("claude-code", 2), ("codex-0.125", 3), ("opencode", 2), ("gemini-cli", 2)]
)
def test_a_subagent_has_its_own_history(read_sample, name, index):
    requests = read_sample(name)
    assert [request for request in requests if request.agent_id and request.purpose == "reply"] == [requests[index]]


@pytest.mark.parametrize(
    ("name", "summary_indexes", "next_indexes"),
    [("claude-code", [5, 6], [7]), ("codex", [4], [5]), ("pi", [2, 4], [3, 5]), ("opencode", [6], [7])],
)
def test_a_compaction_marks_its_request_and_the_next_reply(read_sample, name, summary_indexes, next_indexes):
    requests = list(enumerate(read_sample(name)))
    assert [index for index, request in requests if request.purpose == "compaction"] == summary_indexes
    assert [index for index, request in requests if "compaction" in request.changes] == next_indexes


@pytest.mark.parametrize("name", ["claude-code", "codex", "pi", "opencode", "gemini-cli"])
def test_the_project_is_the_working_directorys_name(read_sample, name):
    assert {request.project for request in read_sample(name)} == {"project"}


def test_a_named_claude_code_file_includes_its_subagents_and_costs_what_it_states():
    stated_cost = [row["totalCostUSD"] for row in load_rows(CLAUDE_CODE_LOG) if row["type"] == "cost-state"][-1]
    assert float(sum_list_costs(read_session_requests(CLAUDE_CODE_LOG)[0])) == pytest.approx(stated_cost)


def test_a_named_gemini_cli_file_includes_its_subagents():
    assert list_token_counts(read_session_requests(GEMINI_LOG)[0]) == BILLED_TOKENS["gemini-cli"]


def test_the_costs_that_pi_states_are_the_list_costs(read_sample):
    for request in read_sample("pi"):
        list_cost = compute_cost(replace(request.receipt, cost=None), lookup_prices(request.api, request.model)).total
        assert request.receipt.cost == pytest.approx(list_cost)


def test_a_response_keeps_its_final_usage_in_any_file_order(write_file):
    partial = write_file(encode_json_lines([build_claude_code_row(usage={"output_tokens": 1})]), "partial")
    rows = [build_claude_code_row(usage={"output_tokens": count}, sessionId="b") for count in (1, 700, 1)]
    final = write_file(encode_json_lines(rows), "final")
    for paths in ([partial, final], [final, partial]):
        assert list_token_counts(read_session_requests(*paths)[0]) == [(10, 0, 0, 700)]


def test_a_subagents_copy_of_a_response_belongs_to_the_main_agent(write_file):
    copy = write_file(encode_json_lines([build_claude_code_row(isSidechain=True, agentId="aside")]), "copy")
    [request], _ = read_session_requests(copy, write_file(encode_json_lines([build_claude_code_row()])))
    assert request.agent_id == ""


def test_interleaved_subagents_without_ids_have_separate_histories(read_rows):
    parents = {"a1": None, "b1": None, "a2": "a1", "b2": "b1"}
    rows = [build_claude_code_row(key, isSidechain=True, uuid=key, parentUuid=value) for key, value in parents.items()]
    assert [request.agent_id for request in read_rows(rows)] == ["a1", "b1", "a1", "b1"]


def test_claude_code_usage_has_the_ttl_split_the_tier_and_the_stated_cost(read_rows):
    usage = {"cache_creation_input_tokens": 90, "cache_creation": {"ephemeral_1h_input_tokens": 60}, "speed": "fast"}
    [request] = read_rows([build_claude_code_row(usage=usage, costUSD=0.25)])
    assert request.receipt.long_writes == 60
    assert request.receipt.tier == (("speed", "fast"),)
    assert request.receipt.cost == Decimal("0.25")


def test_an_advisors_iteration_is_a_request_to_its_own_model(read_rows):
    iterations = [{"type": "advisor_message", "model": "claude-fable-5", "input_tokens": 800, "output_tokens": 90}]
    _, advice = read_rows([build_claude_code_row(usage={"iterations": iterations})])
    assert advice.model == "claude-fable-5"
    assert list_token_counts([advice]) == [(800, 0, 0, 90)]


def test_a_codex_subagent_does_not_count_its_parents_usage_if_that_file_is_absent():
    assert list_token_counts(read_session_requests(CODEX_SUBAGENT_LOG)[0]) == [(9243, 0, 0, 49)]


def test_a_codex_fork_with_only_its_parents_replies_is_not_an_error(write_file):
    header = load_rows(CODEX_SUBAGENT_LOG)[0]
    fork = write_file(encode_json_lines([header, *load_rows(CODEX_LOG)]))
    assert len(read_session_requests(fork, CODEX_LOG)[0]) == 3


def test_a_codex_fork_without_turn_ids_counts_its_copied_usage_once(write_file):
    texts = [path.read_text().replace('"turn_id"', '"other"') for path in (CODEX_SUBAGENT_LOG, CODEX_LOG)]
    requests, _ = read_session_requests(*map(write_file, texts, ("fork", "parent")))
    assert list_token_counts(requests) == BILLED_TOKENS["codex-0.125"]
    assert {request.model for request in requests} == {"gpt-5.4"}


def test_codex_sessions_with_equal_counts_are_not_duplicates(write_file):
    text = CODEX_LOG.read_text().replace('"turn_id"', '"other"')
    paths = write_file(text, "first"), write_file(text.replace("01a2", "01a3"), "second")
    assert len(read_session_requests(*paths)[0]) == 6


def test_cumulative_codex_counts_give_each_requests_usage(write_file):
    requests, _ = read_session_requests(write_file(CODEX_LOG.read_text().replace("last_token_usage", "other")))
    assert list_token_counts(requests) == BILLED_TOKENS["codex-0.125"][:3]


def test_codex_usage_has_the_threads_service_tier(read_rows):
    header, *rows = load_rows(CODEX_LOG)
    settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}}
    requests = read_rows([header, {"type": "event_msg", "payload": settings}, *rows])
    assert {request.receipt.tier for request in requests} == {(("service_tier", "priority"),)}


def test_pi_states_the_changes_before_a_reply(read_sample):
    assert read_sample("pi")[5].changes == ("compaction", "setting", "tools", "system")


def test_pi_counts_a_cache_refresh_and_prices_a_cost_of_zero_from_its_tokens(read_rows):
    usage = {"input": 0, "output": 0, "cacheRead": 500, "cost": {"total": 0}}
    row = {"type": "usage", "kind": "cache_warm", "model": "anthropic/claude-opus-5", "usage": usage}
    [request] = read_rows([load_rows(PI_LOG)[0], row])
    assert request.purpose == "keep-alive"
    assert sum_list_costs([request]) == 500 * lookup_prices("anthropic", "claude-opus-5").get_rates(0).cache_read


def test_a_gemini_cli_rewind_keeps_the_billed_usage(read_rows):
    rows = load_rows(GEMINI_LOG)
    reply = next(row for row in rows if row.get("tokens"))
    requests = read_rows([rows[0], reply, {"$rewindTo": reply["id"]}, {**reply, "id": "next"}])
    assert [request.changes for request in requests] == [(), ("history",)]


def test_opencodes_export_and_json_files_repeat_its_database(tmp_path):
    database = create_opencode_database(tmp_path / "opencode.db")
    with closing(sqlite3.connect(database)) as connection:
        files = {
            f"message/{session_id}/{message_id}.json": {**json.loads(data), "sessionID": session_id}
            for message_id, session_id, data in connection.execute("SELECT id, session_id, data FROM message")
        }
        for session_id, parent_id in connection.execute("SELECT id, parent_id FROM session"):
            files[f"session/global/{session_id}.json"] = {"id": session_id, "parentID": parent_id}
    for name, value in files.items():
        (tmp_path / "storage" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "storage" / name).write_text(json.dumps(value, indent=2))
    for paths in ([tmp_path / "storage"], [SESSION_SAMPLES / "opencode/export.json", tmp_path]):
        requests, _ = read_session_requests(*paths)
        assert list_token_counts(requests) == BILLED_TOKENS["opencode"]
        assert len({request.conversation_id for request in requests}) == 1


def test_an_unknown_version_of_pis_format_is_named(read_rows):
    header, *rows = load_rows(PI_LOG)
    with pytest.raises(ConfigError, match="has version 4 of pi's session format"):
        read_rows([{**header, "version": 4}, *rows])


@pytest.mark.parametrize(
    ("path", "release", "key", "message"),
    [
        (CLAUDE_CODE_LOG, "2.1.361", '"usage"', "Claude Code 9.0.0"),
        (CLAUDE_CODE_LOG, "2.1.361", '"input_tokens"', "Claude Code 9.0.0"),
        (CODEX_LOG, "0.125.0", '"info"', "Codex 9.0.0"),
        (CODEX_LOG, "0.125.0", '"input_tokens"', "Codex 9.0.0"),
        (SESSION_SAMPLES / "opencode/export.json", "1.19.6", '"tokens"', "opencode 9.0.0"),
        (GEMINI_LOG, "no release", '"tokens"', "Gemini CLI"),
    ],
)
def test_a_newer_release_is_rejected_by_name_only_if_its_format_changed(write_file, path, release, key, message):
    text = path.read_text().replace(release, "9.0.0")
    assert read_session_requests(write_file(text))[0]
    with pytest.raises(ConfigError, match=f"written by {message}, and has no usage in a known format"):
        read_session_requests(write_file(text.replace(key, '"renamed"')))


def test_an_opencode_database_with_other_tables_is_rejected_with_its_release(tmp_path):
    database = create_opencode_database(tmp_path / "opencode.db")
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(
            "INSERT INTO session_message SELECT id, session_id, 'assistant', data FROM message; DELETE FROM message;"
        )
    with pytest.raises(ConfigError, match=r"written by opencode 1\.19\.6"):
        read_session_requests(database)


@needs_data
@pytest.mark.parametrize(("name", "request_count"), [("claude-code", 10), ("codex", 9), ("pi", 74)])
def test_a_published_log_has_one_request_for_each_response(name, request_count):
    requests, log = read_session_requests(DATA_DIRECTORY / "agent-logs" / f"{name}.jsonl")
    assert len(requests) == request_count
    assert not log.skipped
