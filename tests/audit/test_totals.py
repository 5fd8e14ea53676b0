"""The total includes every billed request, and the cost of a miss is divided among its causes."""

import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from harness.audit import tracking
from harness.audit.costs import TokenCost
from harness.audit.output.summary import format_client_argument
from harness.audit.report import AuditReport, RequestCounts
from harness.cli import app

LONG_TEXT = "word " * 6000
CHAT_URL = "https://api.openai.com/v1/chat/completions"


@pytest.fixture
def run_audit(tmp_path):
    def run_audit(entries, *options):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
        output = CliRunner().invoke(app, ["audit", str(path), *options], catch_exceptions=False).stdout
        return json.loads(output) if options else output

    return run_audit


def build_claude_request(last_step, first_step=0, tools="ab", system="Be brief.", user=""):
    messages = []
    for step in range(first_step, last_step + 1):
        messages += [
            {"role": "user", "content": f"{user} {step} {LONG_TEXT}"},
            {"role": "assistant", "content": f"Reply {user} {step}."},
        ]
    return {
        "model": "claude-opus-5",
        "system": system,
        "tools": [{"name": name, "input_schema": {"type": "object"}} for name in tools],
        "messages": messages[:-1],
        "cache_control": {"type": "ephemeral"},
    }


def build_chat_entry(model="gpt-4.1-mini", url=CHAT_URL, **usage):
    """At list prices, the default model costs $0.0024."""
    response = {
        "model": model,
        "choices": [{"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 2000, "completion_tokens": 1000, **usage},
    }
    return {
        "url": url,
        "request": {"model": model, "messages": [{"role": "user", "content": "Hi."}]},
        "response": response,
    }


def build_record(**fields):
    return {"harness_record": 1, "api": "openai-chat", "status": 200, **build_chat_entry(), **fields}


def get_cost_by_cause(report):
    return {cause["cause"]: cause["dollars"] for cause in report["causes"]}


def test_requests_with_previous_response_id_are_in_the_total(run_audit):
    usage = {"input_tokens": 2000, "output_tokens": 1000}
    entries = [
        {
            "request": {"model": "gpt-4.1-mini", "input": "Go.", "previous_response_id": index and f"resp_{index - 1}"},
            "response": {"id": f"resp_{index}", "status": "completed", "output": [], "usage": usage},
        }
        for index in range(30)
    ]
    report = run_audit(entries, "--json")
    assert report["cost"] == pytest.approx(30 * 0.0024)
    assert report["requests"] == 1
    assert report["stateful"] == 29
    assert report["usage_only"] == 29


@pytest.mark.parametrize("body", [None, {"messages": [{"role": "User"}]}], ids=["no body", "invalid body"])
def test_a_request_that_cannot_be_replayed_is_in_the_total(run_audit, body):
    assert "The run cost $0.0024, by the usage" in run_audit([build_record(request=body)])


@pytest.mark.parametrize(
    "entry",
    [build_record(status=0, response=None), build_chat_entry("unlisted-7b"), build_record(request=None, response=None)],
    ids=["no response", "no price", "no usage"],
)
def test_a_total_that_omits_a_request_is_a_lower_bound(run_audit, entry):
    assert "The run cost at least $0.0024" in run_audit([build_record(), entry])


def test_requests_that_the_recorder_lost_are_reported(run_audit):
    assert run_audit([build_record(unrecorded_before=3)], "--json")["skipped"] == {"unrecorded": 3}


def test_discarded_attempts_are_in_the_total(run_audit):
    assert run_audit([build_record(attempts=2, cost=0.0048)], "--json")["cost"] == pytest.approx(0.0048)


@pytest.mark.parametrize(
    ("model", "usage"),
    [
        ("example-lab/unlisted-7b", {"cost": 0.025, "is_byok": False}),
        ("openai/gpt-4.1-mini", {"cost": 0, "is_byok": False}),
        ("openai/gpt-4.1-mini", {"cost": 0.025}),
    ],
)
def test_a_reported_cost_overrides_list_prices(run_audit, model, usage):
    entry = build_chat_entry(model, "https://openrouter.ai/api/v1/chat/completions", **usage)
    assert run_audit([entry], "--json")["cost"] == usage["cost"]


def test_tools_and_system_prompt_that_change_together_share_the_miss(run_audit):
    first = build_claude_request(0)
    both = get_cost_by_cause(run_audit([first, build_claude_request(1, tools="a", system="Hurry.")], "--json"))
    alone = get_cost_by_cause(run_audit([first, build_claude_request(1, system="Hurry.")], "--json"))
    half = alone["system prompt"] / 2
    assert both == pytest.approx({"tool changes": half, "system prompt": half}, rel=0.05)


def test_a_sliding_window_and_a_tool_change_are_both_reported(run_audit):
    entries = [build_claude_request(step + 3, step, tools) for step, tools in enumerate(["ab", "ab", "a"])]
    costs = get_cost_by_cause(run_audit(entries, "--json"))
    assert costs["history"] == pytest.approx(3 * costs["tool changes"], rel=0.05)


def test_a_window_of_two_steps_is_one_conversation(run_audit):
    report = run_audit([build_claude_request(step + 1, step) for step in range(3)], "--json")
    assert report["conversations"] == 1
    assert list(get_cost_by_cause(report)) == ["history"]


def test_ttl_expiry_does_not_hide_a_changed_system_prompt(run_audit):
    entries = [
        {"time": 1_800_000_000 + 1000 * step, "body": build_claude_request(step, system=f"{step}.")}
        for step in range(2)
    ]
    assert get_cost_by_cause(run_audit(entries, "--json")).keys() == {"pause", "system prompt"}


@pytest.mark.parametrize(("user_count", "untracked"), [(3, 0), (4, 4)])
def test_conversations_past_the_limit_make_the_report_incomplete(run_audit, monkeypatch, user_count, untracked):
    monkeypatch.setattr(tracking, "MAX_CONVERSATIONS", 3)
    entries = [build_claude_request(step, user=user) for step in range(2) for user in range(user_count)]
    report = run_audit(entries, "--json")
    assert report["untracked"] == untracked
    assert report["complete"] == (not untracked)


def test_finished_conversations_do_not_count_towards_the_limit(run_audit, monkeypatch):
    monkeypatch.setattr(tracking, "MAX_CONVERSATIONS", 3)
    entries = [build_claude_request(step, user=user) for user in range(5) for step in range(2)]
    assert run_audit(entries, "--json")["complete"]


@pytest.mark.parametrize(
    ("optimizations", "sentence"),
    [(["markers"], "went through the drop-in, which caused a loss of $0."), ([], "would have caused a loss of $0.")],
)
def test_a_negative_saving_is_reported_as_a_loss(run_audit, optimizations, sentence):
    """The drop-in pays to cache the second request, and there is no third to read it."""
    bodies = [build_claude_request(step) for step in range(2)]
    for body in bodies:
        del body["cache_control"]
    fields = {
        "api": "anthropic",
        "url": "https://api.anthropic.com/v1/messages",
        "response": None,
        "mended": optimizations,
    }
    assert sentence in run_audit(build_record(request=body, **fields) for body in bodies)


def test_the_advice_for_gemini_covers_async_callers():
    report = AuditReport(
        input_cost=TokenCost(100), saving=TokenCost(50), counts=RequestCounts(replayed=1, apis=Counter(["gemini"]))
    )
    assert format_client_argument(report) == (
        'http_options={"httpx_client": harness.dropin.http_client(), '
        '"httpx_async_client": harness.dropin.async_http_client()}'
    )


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59-12:00"])
def test_a_placeholder_timestamp_has_no_date(run_audit, time):
    [group] = run_audit([build_chat_entry() | {"time": time}], "--by", "day", "--json")["groups"]
    assert group["day"] == "unknown"
