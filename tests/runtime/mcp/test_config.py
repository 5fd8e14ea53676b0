"""`MCPServer.from_config` on the config files of other clients."""

import json
import shlex

import pytest
from mcp_support import build_plain_command, build_tool_entry, call_tool

from harness import ConfigError, MCPServer

PROGRAM, *ARGS = build_plain_command(build_tool_entry("read"), build_tool_entry("wipe"))
ENTRY = {"command": PROGRAM, "args": ARGS}


@pytest.fixture
def read_config(tmp_path):
    def write_and_read(content, name="mcp.json", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return MCPServer.from_config(path, **options)

    return write_and_read


def get_process_info(server):
    """Return the pid, working directory, arguments and environment of the server's process."""
    with server:
        return json.loads(call_tool(server.tools[0]))


def test_a_vs_code_file_is_read_with_comments_and_placeholders(read_config, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("REGION", "eu")
    (tmp_path / ".env").write_text('\ufeff# Keys\r\nexport TOKEN="a b"\r\nPORT=1\r\n')
    env = {"KEY": "${input:key}", "MODE": "${input:mode}", "AT": "${env:REGION}", "PORT": 0, "ON": True, "OFF": None}
    entry = {**ENTRY, "type": "stdio", "env": env, "envFile": "${workspaceFolder}/.env", "dev": {}}
    entry["args"] = [*ARGS, "${workspaceFolderBasename}${/}a", "${UNSET_NAME:-x}", "http://a.test/*,]*/"]
    text = f"""// Our servers.
    {{"inputs": [{{"id": "key", "password": true}}, {{"id": "mode", "default": "fast"}},],
      /* One so far. */ "servers": {{"s": {json.dumps(entry)}, // "Last".
    }}}}"""
    (server,) = read_config(text, ".vscode/mcp.json", inputs={"key": "k"})
    process = get_process_info(server)
    expected = {"KEY": "k", "MODE": "fast", "AT": "eu", "PORT": "0", "ON": "true", "TOKEN": "a b"}
    assert expected.items() <= process["env"].items()
    assert process["args"] == [f"{tmp_path.name}/a", "x", "http://a.test/*,]*/"]
    assert process["cwd"] == str(tmp_path)
    assert caplog.text == ""


def test_vs_code_settings_and_a_full_command_line_are_read(read_config):
    (server,) = read_config(
        {"editor.fontSize": 12, "mcp": {"servers": {"s": {"command": shlex.join([PROGRAM, *ARGS, "a b"])}}}}
    )
    assert get_process_info(server)["args"] == ["a b"]


def test_a_claude_code_file_provides_user_and_current_project_servers(read_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    current_project = {"mcpServers": {"local": ENTRY}, "disabledMcpServers": ["off"]}
    projects = {str(tmp_path): current_project, "/elsewhere": {"mcpServers": {"other": ENTRY}}}
    servers = read_config({"mcpServers": {"user": ENTRY, "off": ENTRY}, "projects": projects}, ".claude.json")
    assert [server.name for server in servers] == ["user", "local"]


@pytest.mark.parametrize(
    ("entry", "timeout"),
    [
        ({**ENTRY, "disabledTools": ["wipe"], "timeout": 60, "transportType": "stdio", "autoApprove": []}, 60),
        ({"transport": {"type": "stdio", **ENTRY}, "excludeTools": ["wipe"], "disabled": False}, 300),
        ({**ENTRY, "tools": ["read"], "type": "local", "timeout": 30_000}, 30),
    ],
)
def test_disabled_tools_and_timeouts_are_applied(read_config, caplog, entry, timeout):
    (server,) = read_config({"mcpServers": {"s": entry, "off": {**ENTRY, "disabled": True}}}, approval=True)
    with server:
        assert [(tool.name, tool.timeout, tool.approval) for tool in server.tools] == [("read", timeout, True)]
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "either"),
        ("npx server", "valid dictionary"),
        ({"Command": "x"}, "as 'command'"),
        ({**ENTRY, "disabled_tools": ["wipe"]}, "as 'disabledTools'"),
        ({**ENTRY, "disable": True}, "as 'disabled'"),
        ({"command": "x", "args": "-v"}, "args: "),
        ({**ENTRY, "env": {"KEY": "${UNSET_NAME}"}}, "UNSET_NAME, which is not set"),
        ({**ENTRY, "env": {"KEY": "${input:api-key}"}}, "requires ${input:api-key}"),
        ({**ENTRY, "cwd": "${command:pickFolder}"}, "only an editor"),
        ({**ENTRY, "envFile": "gone.env"}, "Cannot read the envFile"),
        ({**ENTRY, "sandboxEnabled": True}, "sandbox"),
        ({"url": "http://a.test", "headersHelper": "token.sh"}, "headersHelper"),
        ({"url": "ws://a.test", "type": "ws"}, "use stdio, http or sse"),
    ],
)
def test_an_invalid_entry_is_skipped_with_a_warning(read_config, caplog, entry, message):
    assert [server.name for server in read_config({"mcpServers": {"bad": entry, "good": ENTRY}})] == ["good"]
    assert "'bad' is skipped" in caplog.text
    assert message in caplog.text
    with pytest.raises(ConfigError, match="'bad' is skipped"):
        read_config({"mcpServers": {"bad": entry}})


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"heders": {}}, "Did you mean 'headers'"),
        ({"autoApprove": ["wipe"]}, "cannot disable approval"),
        ({"auth": {"CLIENT_SECRET": "hunter2"}}, "Pass auth="),
        ({"env": {"KEY": "hunter2"}}, "'env', which is not used"),
    ],
)
def test_an_unused_key_logs_a_warning(read_config, caplog, extra, message):
    assert read_config(
        {"mcpServers": {"s": {"type": "streamableHttp", "url": "http://a.test", **extra}}}, approval=True
    )
    assert message in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"MCPServers": {}}', "lists no servers"),
        ('/* a\nb */\n{"mcpServers" {}}', "line 3"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "given twice"),
        ("[]", "valid dictionary"),
    ],
)
def test_an_invalid_file_is_rejected_with_the_reason(read_config, text, message):
    with pytest.raises(ConfigError, match=message):
        read_config(text)
