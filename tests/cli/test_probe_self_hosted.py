"""`harness probe` on the routes that depend on a server's version and chat template."""

import json

import pytest
from agents import Chat, Claude
from dropin.helpers import find_rewrites, run_tool_loop
from typer.testing import CliRunner

from harness.cli import app
from harness.dropin import http_client
from harness.testing import Call

DEEPSEEK, GLM, KIMI, QWEN = "deepseek-ai/DeepSeek-V4", "zai-org/GLM-5.3", "moonshotai/Kimi-K3", "Qwen/Qwen3-8B"


def call_tool_on_request(prompt):
    """A grammar turns a call to a retracted tool into a call to another."""
    if "call late_tool" not in prompt.last_user_text:
        return "OK."
    return Call("late_tool" if "late_tool" in prompt.callable else "idle_tool")


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "found.yaml"


@pytest.fixture
def run_probe(sim, output_path):
    sim.respond = call_tool_on_request

    def run_probe(provider, model, *flags):
        sim.chat_server = None if provider == "deepseek-anthropic" else provider
        options = ["--base-url", sim.url, "--platform", "direct", "--out", str(output_path), "--yes", *flags]
        arguments, environment = ["probe", f"{provider}:{model}", *options], {"DEEPSEEK_API_KEY": "dummy"}
        output = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False).stdout
        return json.loads(output) if "--json" in flags else output

    return run_probe


def list_enabled_mechanisms(report):
    return [name for name in ("native", "native_removal", "reveal", "mask") if report["rule"].get(name)]


@pytest.mark.parametrize(
    ("provider", "model", "ignored", "expected"),
    [
        ("llama-cpp", "granite", [], ["native", "mask"]),
        ("llama-cpp", "granite", ["template_tools"], []),
        ("vllm", DEEPSEEK, [], ["native"]),
        ("vllm", DEEPSEEK, ["additional_tools"], []),
        ("vllm", GLM, [], ["reveal"]),
        ("vllm", GLM, ["defer_loading"], []),
        ("vllm", QWEN, [], []),
        ("sglang", KIMI, [], ["native"]),
        ("deepseek-anthropic", "deepseek-flash", [], ["native", "reveal"]),
        ("deepseek-anthropic", "deepseek-v4-pro", [], []),
    ],
)
def test_the_probe_enables_only_a_confirmed_route(sim, run_probe, provider, model, ignored, expected):
    sim.ignore = ignored
    assert list_enabled_mechanisms(run_probe(provider, model, "--json")) == expected


def test_an_addition_is_unproven_without_a_call_to_the_added_tool(sim, run_probe):
    sim.respond = lambda prompt: "OK."
    report = run_probe("vllm", DEEPSEEK, "--json")
    assert report["trials"][0]["verdict"] == "unproven"
    assert list_enabled_mechanisms(report) == []


def test_the_retraction_check_uses_the_grammar(sim, run_probe):
    def call_first_tool(prompt):
        is_question = "weather" in prompt.last_user_text and prompt.blocks[-1].kind == "user"
        return Call(min(prompt.callable), {"city": "Oslo"}) if is_question else "OK."

    sim.respond = call_first_tool
    assert run_probe("llama-cpp", "granite", "--json")["retraction"]["verdict"] == "obeys"


def test_the_probe_prints_the_rule_that_it_writes(run_probe, output_path):
    output = run_probe("vllm", DEEPSEEK)
    assert output_path.read_text() in output


@pytest.mark.parametrize(
    ("provider", "model", "agent_class"),
    [("vllm", DEEPSEEK, Chat), ("sglang", KIMI, Chat), ("deepseek-anthropic", "deepseek-flash", Claude)],
)
def test_the_drop_in_uses_a_confirmed_route(sim, run_probe, output_path, monkeypatch, provider, model, agent_class):
    run_probe(provider, model)
    monkeypatch.setenv("HARNESS_CAPABILITIES", str(output_path))
    tool_lists = [["read"], ["read"], ["read", "edit"], ["read"], ["read", "edit"]]
    with http_client(platform=provider, verify=False) as client:
        prompts = run_tool_loop(sim, agent_class(model, sim.url, client), *tool_lists)
    assert find_rewrites(prompts[1:]) == []
    assert prompts[-1].callable == {"read", "edit"}
