"""`harness demo`."""

import json

from support import GEMINI, GPT, OPUS, SONNET
from typer.testing import CliRunner

from harness.cli import app


def run_command(*arguments, input=None):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], input=input, catch_exceptions=False)


def test_the_demo_fixes_the_bug_on_every_model_at_lower_cost_than_resend():
    report = json.loads(run_command("demo", "--json").stdout)
    assert report["simulated"]
    assert [(run["model"], run["auto"]["strategy"], run["auto"]["refused_calls"]) for run in report["runs"]] == [
        (OPUS, "native", 1),
        (SONNET, "reveal+resend", 0),
        (GPT, "native+resend", 0),
        (GEMINI, "native", 1),
    ]
    for run in report["runs"]:
        assert run["auto"]["fixed"] is True
        assert run["resend"]["fixed"] is True
        assert run["auto"]["dollars"] < run["resend"]["dollars"]


def test_the_live_demo_runs_the_vendors_whose_keys_are_set(sim, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_BASE_URL", sim.url)
    result = run_command("demo", "--live")
    assert all(name in result.stderr for name in ("ANTHROPIC_API_KEY", "GEMINI_API_KEY"))
    assert {exchange.prompt.model for exchange in sim.exchanges} == {GPT}
    assert " no " in result.stdout  # This model never edited anything.
    assert "Simulated" in result.stdout
