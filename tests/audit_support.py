"""Helpers for the tests of `harness audit`."""

import functools

from support import ROOT
from typer.testing import CliRunner

from harness.audit import audit_log, rank_models
from harness.audit.logs import read_logs
from harness.audit.ranking.candidate import DEFAULT_MODELS, resolve_simulated_model
from harness.cli import app
from harness.planning.pricing import prices
from harness.simulator.models import VENDORS

SAMPLES = ROOT / "tests/fixtures/logs"
LONG_TEXT = "word " * 6000
BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
NO_MISSES_TEXT = "Nothing missed the cache"


def audit_files(*paths, api=None):
    with read_logs(paths, api) as write_log:
        return audit_log(write_log)


@functools.cache
def get_candidate(model):
    return resolve_simulated_model(model, {})


def rank_report(report, models=DEFAULT_MODELS):
    return rank_models(report, list(map(get_candidate, models)))


def run_audit_command(*arguments):
    result = CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def list_causes(report):
    return [(finding.cause.name, finding.is_saved_by_dropin) for finding in report.findings]


def compute_simulator_cost(sim):
    """Return the cost of the simulator's exchanges so far, in US dollars."""
    total = 0
    for exchange in sim.exchanges:
        usage, prompt = exchange.usage, exchange.prompt
        rates = prices.lookup_prices(VENDORS[prompt.api], prompt.model).get_rates(prompt.tokens)
        total += usage.input * rates.input + usage.cache_read * rates.cache_read + usage.output * rates.output
        total += (usage.cache_write - usage.long_write) * rates.cache_write + usage.long_write * rates.long_write
    return total


def build_body(turns, tools="ab", model="claude-opus-5", task="Fix it.", system="Be brief."):
    """Return a conversation's request body after `turns` turns, with no timestamp, usage or response."""
    messages = [{"role": "user", "content": task + LONG_TEXT}]
    for n in range(turns):
        messages += [{"role": "assistant", "content": f"{task} step {n}"}, {"role": "user", "content": f"Go on {n}."}]
    if model.startswith("claude"):
        declared = [{"name": name, "input_schema": {"type": "object"}} for name in tools]
        return {"model": model, "system": system, "tools": declared, "messages": messages, **BREAKPOINT}
    declared = [{"type": "function", "function": {"name": name}} for name in tools]
    return {"model": model, "tools": declared, "messages": messages}
