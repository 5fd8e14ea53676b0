"""`harness chat`, with a real MCP server."""

import json
import os
import sys

import pytest
from support import OPUS, ROOT
from typer.testing import CliRunner

from harness.cli import app
from harness.testing import Call, Reply


def run_command(*arguments, input=None):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], input=input, catch_exceptions=False)


@pytest.fixture
def run_chat(sim, monkeypatch, tmp_path):
    """Run `harness chat` on the simulator with a small MCP server, and return its output."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", sim.url)
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("read", "touch", "grow", "fail")]
    for entry in tools:
        entry["annotations"] = {"readOnlyHint": entry["name"] == "read", "destructiveHint": False}
    arguments = [os.fspath(ROOT / "tests/runtime/mcp/plain_server.py"), json.dumps(tools)]
    servers = {
        "files": {"command": sys.executable, "args": arguments},
        "bad": {"command": "no-such-program"},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return lambda stdin: run_command("chat", OPUS, "--mcp", tmp_path / "mcp.json", input=stdin).stdout


def test_chat_requires_approval_for_writes_and_escapes_control_characters(sim, run_chat):
    calls = [
        Call(name, {"result": {"content": [{"type": "text", "text": f"ran {name}"}]}}) for name in ("read", "touch")
    ]
    sim.script(Reply(calls=[*calls, Call("grow")]), "\x1b[2J[red]Done.")
    output = run_chat("/retract fail\n/retract fial\n/tools\nGo.\ny\nn\n/offer fail\n/what\n")
    expected = [
        "'no-such-program' was not found",
        "Did you mean 'fail'",
        "off  fail",
        "[ok] ran read",
        '"ran touch"}]}}\n  Run it?',
        "[ok] ran touch",
        "[call] grow {}\n  Run it?",
        "[refused]",
        "\\x1b[2J[red]Done.",
        "4 tools on offer.\n\n> /tools",
        "(simulated) for 2 requests",
    ]
    assert [text for text in expected if text not in output] == []
    assert output.count("Run it?") == 2


def test_chat_escapes_invisible_characters_in_an_approval_prompt(sim, run_chat):
    sim.script(Call("touch", {"path": "café\U000e0041\u200b\ufe0f"}), "Done.")
    assert '[call] touch {"path": "café\\U000e0041\\u200b\\ufe0f"}\n  Run it?' in run_chat("Go.\nn\n")
