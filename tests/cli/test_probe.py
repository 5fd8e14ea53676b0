"""`harness probe`."""

import json

import pytest
import yaml
from support import CHAT, GEMINI, GPT, OPUS, every_adapter
from typer.testing import CliRunner

from harness import ConfigError, Session
from harness.cli import app
from harness.testing import Call

FIRST_CALL, OTHER_CALL = Call("get_weather", {"city": "Paris"}), Call("weather_report", {"city": "Oslo"})


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "found.yaml"


@pytest.fixture
def run_probe(sim, output_path, monkeypatch):
    for vendor, url in (("ANTHROPIC", "ANTHROPIC"), ("OPENAI", "OPENAI"), ("GEMINI", "GOOGLE_GEMINI")):
        monkeypatch.setenv(f"{vendor}_API_KEY", "dummy")
        monkeypatch.setenv(f"{url}_BASE_URL", sim.url)

    def run_probe(model, *flags, answer="y"):
        arguments = ["probe", model, "--base-url", sim.url, "--out", str(output_path), *flags]
        return CliRunner().invoke(app, arguments, input=f"{answer}\n", catch_exceptions=False)

    return run_probe


def parse_report(result):
    return json.loads(result.stdout[result.stdout.index("{") :])


def call_tool_on_request(prompt):
    if "call late_tool" in prompt.last_user_text and "late_tool" in prompt.callable:
        return Call("late_tool")
    return "OK."


@pytest.mark.parametrize(
    ("model", "off", "ignore", "first_strategy", "verdicts"),
    [
        (OPUS, [], [], "native", ["works"] * 3),
        (OPUS, ["inline_tools"], [], "native", ["refused", "works", "works", "works"]),
        (OPUS, ["betas"], [], "reveal", ["refused", "refused", "works", "works"]),
        (OPUS, [], ["tool_changes"], "reveal", ["ignored", "ignored", "works", "works"]),
        (OPUS, ["tool_changes", "defer_loading"], [], "notice", ["refused"] * 3 + ["works"]),
        (GPT, [], [], "native", ["works"] * 3),
        (GPT, ["additional_tools", "tool_search"], [], "mask", ["refused", "works", "works"]),
        (GPT, [], ["additional_tools", "tool_search", "allowed_tools"], "notice", ["ignored", "ignored", "works"]),
        (GPT, [], ["change_cache", "mask_cache"], "notice", ["misses the cache"] * 2 + ["works"]),
        (GEMINI, [], [], "native", ["works"] * 4),
        (GEMINI, ["system_input"], [], "reveal", ["refused", "works", "works", "works"]),
        (CHAT, [], [], "notice", ["ignored", "works"]),
        (CHAT, [], ["cache"], "resend", ["ignored", "misses the cache"]),
        ("llama-cpp:local-model", [], [], "notice", ["refused", "refused", "works"]),
    ],
)
def test_the_probe_detects_the_endpoints_capabilities(
    sim, run_probe, output_path, model, off, ignore, first_strategy, verdicts
):
    sim.off, sim.ignore, sim.respond = off, ignore, call_tool_on_request
    report = parse_report(run_probe(model, "--json"))
    assert [trial["verdict"] for trial in report["trials"]] == verdicts
    with Session(model, base_url=sim.url, capabilities=output_path) as session:
        assert session.strategies[0] == first_strategy


def test_mask_is_unproven_if_the_model_never_calls_the_tool(sim, run_probe, output_path):
    report = parse_report(run_probe(CHAT, "--json"))
    assert [trial["verdict"] for trial in report["trials"]] == ["unproven", "works"]
    [rule] = yaml.safe_load(output_path.read_text())["rules"]
    assert "mask" not in rule
    assert rule["platforms"] == ["gateway"]
    assert rule["prefix_cache"] is True


def script_retraction_check(sim, *replies):
    """Reply with text in the trials, and with `replies` in the retraction check."""
    pending = list(replies)
    sim.respond = lambda prompt: "OK." if "idle_tool" in prompt.visible else pending.pop(0)
    return pending


@pytest.mark.parametrize(
    ("replies", "verdict"),
    [
        ([FIRST_CALL, "Sunny.", OTHER_CALL, "Sunny."], "obeys"),
        ([OTHER_CALL, "Sunny.", FIRST_CALL, "Sunny."], "obeys"),
        ([FIRST_CALL, "Sunny.", FIRST_CALL, OTHER_CALL, "Sunny."], "needs a new list"),
        ([FIRST_CALL, "Sunny.", "I cannot."], "fails"),
        ([FIRST_CALL, "Sunny.", FIRST_CALL, FIRST_CALL, FIRST_CALL], "fails"),
        (["Probably sunny."], "untested"),
    ],
)
def test_the_probe_reports_whether_the_model_obeys_a_retraction(sim, run_probe, replies, verdict):
    unused = script_retraction_check(sim, *replies)
    assert f"tried once: {verdict}." in run_probe(CHAT).stdout
    assert unused == []


@every_adapter
def test_the_longest_probe_stays_within_its_estimate(sim, run_probe, model):
    script_retraction_check(sim, FIRST_CALL, "Sunny.", FIRST_CALL, OTHER_CALL, "Sunny.")
    result = run_probe(model, "--json")
    report = parse_report(result)
    assert report["retraction"]["verdict"] == "needs a new list"
    assert len(sim.exchanges) <= int(result.stderr.split("up to ")[1].split()[0])
    if model == CHAT:
        assert "price is unknown" in result.stderr
    else:
        total_cost = sum(float(part["dollars"]) for part in [*report["trials"], report["retraction"]])
        assert total_cost < float(result.stderr.split("$")[1].split()[0]) < 1


def test_declining_the_confirmation_sends_no_request(sim, run_probe, output_path):
    assert run_probe(OPUS, answer="n").exit_code == 1
    assert sim.exchanges == []
    assert output_path.exists() is False


def test_an_existing_output_file_is_not_overwritten(sim, run_probe, output_path):
    output_path.write_text("mine")
    with pytest.raises(ConfigError, match="exists"):
        run_probe(OPUS, "--yes")
    assert sim.exchanges == []
    assert output_path.read_text() == "mine"
