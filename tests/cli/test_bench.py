"""`harness bench`, as a user runs it."""

import csv
import datetime
import json
import os
import re
import subprocess
import sys
from fractions import Fraction

import pytest
from audit_support import run_audit_command
from session_log_support import Transcript
from support import GEMINI, GPT, OPUS, ROOT
from typer.testing import CliRunner

from harness import ConfigError
from harness.cli import app
from harness.testing import Call

SMALL_WORKLOAD = """
description: <script>alert(1)</script>
system: 5000
conversations: 2
tools: {a: {count: 2}, b: {count: 2}}
stretches:
  - {tools: [a], steps: 2}
  - {tools: [b], steps: 2, mid_loop: true}
"""
LOG = ROOT / "tests/fixtures/logs/mitmproxy.har"
KINDS = ("input", "cache_read", "cache_write", "long_write", "output")
pytestmark = pytest.mark.usefixtures("no_vendor_keys")


def run_bench(*arguments):
    return CliRunner().invoke(app, ["bench", *map(str, arguments)], catch_exceptions=False)


def run_bench_json(*arguments):
    return json.loads(run_bench(*arguments, "--json").stdout)


def build_model_flags(*names):
    return [f"--model={name}" for name in names]


@pytest.fixture
def workload_path(tmp_path):
    path = tmp_path / "=tiny.yaml"
    path.write_text(SMALL_WORKLOAD)
    return path


def test_the_output_starts_with_the_models_ranked_by_total_cost(workload_path):
    arguments = (workload_path, *build_model_flags(OPUS, GPT), "--per-month", 2000)
    report = run_bench_json(*arguments)
    totals = {(result["model"], result["strategy"]): result["total_dollars"] for result in report["cells"]}
    gpt, opus = totals[GPT, "auto"], totals[OPUS, "auto"]
    assert [row["model"] for row in report["ranking"]] == [GPT, OPUS]
    assert report["ranking"][1]["dollars_per_month"] == pytest.approx(opus / 2 * 2000)

    text = run_bench(*arguments).stdout
    assert text.splitlines()[:2] == [
        f"{GPT} is the cheapest of 2 models: ${gpt / 2:.4f} a conversation, or ${gpt * 1000:.2f} for 2,000 a month.",
        f"{OPUS} costs {opus / gpt:.2f}x as much as {GPT}.",
    ]
    added, resent = (totals[OPUS, strategy] / totals[OPUS, "free"] - 1 for strategy in ("auto", "resend"))
    assert re.search(rf"^2. {OPUS} .* {added:.1%} +{resent:.1%} +- +documented$", text, re.MULTILINE)


def test_every_strategy_is_compared_and_the_output_is_deterministic(workload_path):
    arguments = (workload_path, *build_model_flags(OPUS), "--strategy", "ALL")
    report = run_bench_json(*arguments)
    assert report == run_bench_json(*arguments)
    results = {result["strategy"]: result for result in report["cells"]}
    assert {"auto", "native", "resend", "scope", "declare-all", "free"} <= results.keys()
    assert {result["requests"] for result in results.values()} == {8}
    assert results["auto"]["rewrites"] == 0
    assert results["resend"]["rewrites"] == 2
    assert results["auto"]["changes"] == [2, 6]
    assert results["auto"]["times_cheaper_than_resend"] > 1
    assert results["free"]["times_free"] == 1


def test_csv_charges_sum_to_the_total_and_formulas_are_escaped(workload_path, tmp_path):
    run_bench(workload_path, *build_model_flags(OPUS, GEMINI), "--csv", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert len(rows) == 8
    assert rows[0]["workload"] == "'=tiny"
    assert rows[0]["simulated"] == "True"
    assert [rows[0][f"{kind}_per_million"] for kind in KINDS] == ["5", "0.5", "6.25", "10", "25"]
    assert [rows[0]["cache_rule"], rows[-1]["cache_rule"]] == ["documented", "assumed"]
    for row in rows:
        by_columns = sum(int(row[f"{kind}_tokens"]) * Fraction(row[f"{kind}_per_million"]) for kind in KINDS)
        by_formula = sum(int(n) * Fraction(price) for n, price in re.findall(r"(\d+) \* ([\d.]+)", row["working"]))
        assert by_columns == by_formula == Fraction(row["total_dollars"]) * 10**6
        assert row["price_source"].startswith("genai-prices")


def test_the_html_page_charts_totals_and_states_assumptions(workload_path, tmp_path):
    prices = tmp_path / "deal.yaml"  # The lowest input price and the highest output price.
    prices.write_text("rules: [{provider: vllm, price: {input: 0.01, cache_read: 0.01, output: 900}}]")
    report = run_bench_json(
        workload_path, *build_model_flags("vllm:wordy", GPT), "--capabilities", prices, "--html", tmp_path / "out.html"
    )
    page = (tmp_path / "out.html").read_text()

    assert f"<h1>{GPT} is the cheapest" in page
    widths = [float(width) for width in re.findall(r'style="width: ([\d.]+)%', page)]
    cost_ratio = report["ranking"][1]["times_cheapest"]
    assert widths[0] == pytest.approx(widths[1] / cost_ratio, abs=0.02)
    for expected in (f"Simulated on {datetime.date.today()}", "deal.yaml, rule 1", "vllm:wordy (assumed)", ">900<"):
        assert expected in page
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "")


def test_reasoning_is_billed_as_output(workload_path):
    def count_output_tokens(*arguments):
        charges = run_bench_json(workload_path, *build_model_flags(GPT), *arguments)["cells"][0]["charges"]
        return sum(charge["tokens"] for charge in charges if charge["kind"] == "output")

    baseline = count_output_tokens()
    workload_path.write_text(SMALL_WORKLOAD + "reasoning: 100")
    assert count_output_tokens() == baseline + 8 * 100
    assert count_output_tokens("--reasoning", 700) == baseline + 8 * 700


def test_a_model_that_has_no_price_or_fails_is_not_ranked(workload_path, tmp_path):
    capabilities_path = tmp_path / "facts.yaml"
    capabilities_path.write_text(
        "rules: [{provider: ollama, window: 6000, price: {input: 0, cache_read: 0, output: 0}}]"
    )
    report = run_bench_json(
        workload_path,
        *build_model_flags("vllm:mine", "ollama:small", "deepseek:deepseek-v4-pro"),
        "--capabilities",
        capabilities_path,
    )
    assert [(row["model"], row["cache_rule"]) for row in report["ranking"]] == [("deepseek:deepseek-v4-pro", "assumed")]
    assert "rests on an assumed cache rule" in report["conclusion"]
    assert "no known price" in report["unranked"]["vllm:mine"]
    assert "window" in report["unranked"]["ollama:small"]
    assert report["cells"][0]["total_dollars"] is None


def test_a_plugins_model_is_priced_without_calling_it(workload_path, tmp_path):
    installed = tmp_path / "plugin-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[harness]\nconverse = harness_converse\n")
    # Without an AWS key the example plugin cannot send, so a job that called it would fail.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), str(ROOT / "examples/plugin")])
    command = [
        sys.executable,
        "-m",
        "harness.cli",
        "bench",
        workload_path,
        *build_model_flags("converse:amazon.nova-pro-v1:0"),
        "--json",
    ]
    report = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    result = report["cells"][0]
    assert result["error"] == ""
    assert result["cached_share"] == 0
    assert result["cache_rule"] == "assumed"
    assert result["total_dollars"] > 0
    assert "aws" in result["price_source"]
    assert report["cache_rules"][result["model"]].startswith("Nothing is cached")


def test_a_trace_gets_tool_changes_only_on_request(tmp_path):
    messages = [{"role": "user", "content": "Go."}]
    for name in ["read"] * 5 + ["write"] * 2:
        messages.append({"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": "{}"}}]})
        messages.append({"role": "tool", "content": "Done."})
    trace = tmp_path / "run.json"
    tools = [{"function": {"name": name}} for name in ("read", "write")]
    trace.write_text(json.dumps({"tools": tools, "messages": messages}))

    real = run_bench_json("--trace", trace, *build_model_flags(GPT))
    assert {(result["times_cheaper_than_resend"], len(result["changes"])) for result in real["cells"]} == {(1, 0)}
    assert "never change" in real["conclusion"]
    invented = run_bench_json("--trace", trace, *build_model_flags(GPT), "--invent-changes")
    assert invented["cells"][0]["changes"] == [5]
    assert "INVENTED" in invented["workloads"]["run"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--live"], "must be used together"),
        (["--base-url", "http://127.0.0.1:1"], "requires both"),
        (["--invent-changes"], "requires --trace"),
        (["--log", LOG, "--strategy", "all"], "use a workload file or --trace"),
        (["--strategy", "nativ"], "Did you mean 'native'"),
        (["short", "SHORT"], "Two workloads are named 'short'"),
        (["shrot"], "Did you mean 'short'"),
    ],
)
def test_invalid_arguments_raise_an_error_that_names_the_fix(arguments, message):
    with pytest.raises(ConfigError, match=message):
        run_bench(*arguments)


def test_a_live_run_never_exceeds_max_dollars(sim, workload_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    sim.respond = lambda prompt: Call("work") if "Call `work`" in prompt.blocks[-1].text else "Done."
    endpoint = ("--live", "--base-url", sim.url, "--platform", "direct")
    results = run_bench_json(workload_path, *build_model_flags(OPUS), *endpoint, "--max-dollars", "0.5")["cells"]
    usages = [exchange.usage for exchange in sim.exchanges]
    cost_microdollars = sum(
        5 * usage.input + 0.5 * usage.cache_read + 6.25 * usage.cache_write + 25 * usage.output for usage in usages
    )
    assert 0 < cost_microdollars / 10**6 <= 0.5
    assert results[0]["requests"] == 8
    assert results[0]["cache_rule"] == "measured"
    assert results[-1]["error"] == "stopped by the spending cap"


def test_a_log_is_priced_with_and_without_resending_its_tools():
    report = run_bench_json("--log", LOG, *build_model_flags(OPUS, GPT))
    assert list(report["workloads"]) == ["mitmproxy"]
    assert [(result["strategy"], result["rewrites"]) for result in report["cells"]] == [("auto", 0), ("resend", 1)] * 2
    assert all(row["dollars_per_conversation"] < row["dollars_with_resend"] for row in report["ranking"])


def test_a_session_log_has_the_audits_ranking(tmp_path):
    path = Transcript().add_responses(5).add_responses(pause=900, is_miss=True).write_file(tmp_path)
    audited = json.loads(run_audit_command(path, "--json"))["ranking"]
    benchmarked = run_bench_json("--log", path, "--html", tmp_path / "out.html")["ranking"]
    assert [row["dollars_per_conversation"] for row in benchmarked] == [row["dollars"] for row in audited]
    assert [row["high_dollars_per_conversation"] for row in benchmarked] == [row["high_dollars"] for row in audited]
    assert "idle for 15 minutes" in (tmp_path / "out.html").read_text()


def test_a_log_and_a_workload_are_ranked_together(workload_path):
    report = run_bench_json(workload_path, "--log", LOG, *build_model_flags(GPT))
    costs = [cell["total_dollars"] / cell["conversations"] for cell in report["cells"] if cell["strategy"] == "auto"]
    assert report["ranking"][0]["dollars_per_conversation"] == pytest.approx(sum(costs) / 2)


def test_a_small_price_difference_is_a_tie(workload_path, tmp_path):
    prices = tmp_path / "prices.yaml"
    rules = [
        {"provider": "vllm", "models": [name], "price": {"input": price, "cache_read": price / 10, "output": price}}
        for name, price in (("a", 1), ("b", 1.01), ("c", 9))
    ]
    prices.write_text(json.dumps({"rules": rules}))
    report = run_bench_json(workload_path, *build_model_flags("vllm:a", "vllm:b", "vllm:c"), "--capabilities", prices)
    assert report["conclusion"].startswith("vllm:a and vllm:b tie as the cheapest")
    assert [row["tied_with"] for row in report["ranking"]] == [["vllm:b"], ["vllm:a"], []]
