"""The error for a missing API key names environment variables and flags, not `Session` arguments."""

import logging
import sys

import pytest

from harness.cli import main
from harness.testing import Fault


@pytest.fixture
def run_command(monkeypatch, capsys):
    def run_command(*arguments):
        """Return the error message and the output."""
        lines = iter(["Hello.", "/quit"])
        monkeypatch.setattr("builtins.input", lambda prompt: next(lines))
        monkeypatch.setattr(logging.root, "handlers", [])
        monkeypatch.setattr(sys, "argv", ["harness", *arguments])
        with pytest.raises(SystemExit) as caught:
            main()
        return f"{caught.value.code}\n{capsys.readouterr().out}"

    return run_command


@pytest.mark.parametrize("flags", [[], ["--platform", "direct"]])
@pytest.mark.parametrize(
    ("model", "variable"),
    [("claude-opus-5", "ANTHROPIC_API_KEY"), ("gpt-6.2-sol", "OPENAI_API_KEY"), ("groq:any", "GROQ_API_KEY")],
)
def test_chat_names_the_key_variable(sim, run_command, monkeypatch, model, variable, flags):
    monkeypatch.delenv(variable, raising=False)
    sim.script(Fault(401))
    output = run_command("chat", model, "--base-url", sim.url, *flags)
    assert variable in output
    assert "api_key=" not in output
    assert "platform=" not in output


def test_probe_names_the_key_variable_and_the_flag(sim, run_command, tmp_path):
    output = run_command("probe", "claude-opus-5", "--base-url", sim.url, "--out", str(tmp_path / "rules.yaml"))
    assert "Set ANTHROPIC_API_KEY" in output
    assert "--platform direct" in output
