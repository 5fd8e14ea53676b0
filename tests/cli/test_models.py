"""`harness models`."""

import json

import pytest
from typer.testing import CliRunner

from harness import ConfigError
from harness.cli import app


def run_models(*arguments):
    return CliRunner().invoke(app, ["models", *map(str, arguments)], catch_exceptions=False)


def find_row(model, output):
    return next(line.split() for line in output.splitlines() if model in line.split())


def test_the_table_lists_strategies_and_prices():
    output = run_models().stdout
    assert find_row("claude-opus-5", output)[2:] == ["native", "reveal", "5", "0.5", "25", "documented"]
    assert find_row("kimi-k3", output)[:3] == ["kimi", "kimi-k3", "native"]
    assert "llama-cpp" in output.splitlines()[-1]


def test_arguments_select_models_and_providers():
    rows = json.loads(run_models("moonshot", "ollama:qwen3", "--json").stdout)
    assert [row["model"] for row in rows] == ["kimi-k3", "kimi-k3.1-pro", "kimi-k3.1-pro-highspeed", "qwen3"]
    assert rows[0]["prices_from"].endswith("(moonshotai)")
    assert rows[-1]["dollars_per_million"] is None


def test_a_platform_has_only_its_own_models():
    rows = json.loads(run_models("--platform", "bedrock", "--json").stdout)
    assert {row["provider"] for row in rows} == {"anthropic"}


def test_a_misspelled_model_logs_a_suggestion():
    assert "Did you mean 'claude-opus-4-8'" in run_models("claude-opus-4.8").stderr


def test_providers_include_those_from_a_capabilities_file(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("rules: [{provider: acme, url: 'https://acme.example/v1', key_variable: ACME_KEY}]")
    output = run_models("--providers", "--capabilities", path).stdout
    assert find_row("acme", output) == ["acme", "openai-chat", "https://acme.example/v1", "ACME_KEY"]
    assert find_row("groq", output)[-1] == "GROQ_API_KEY"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cluade-opus-5"], "Did you mean 'claude-opus-5'"),
        (["--platform", "bedrok"], "'bedrock'"),
        (["vllm"], "vllm:MODEL"),
    ],
)
def test_an_unknown_name_raises_an_error_with_a_suggestion(arguments, message):
    with pytest.raises(ConfigError, match=message):
        run_models(*arguments)
