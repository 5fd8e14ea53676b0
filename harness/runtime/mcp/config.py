"""Reads the MCP config files of Claude Desktop, Claude Code, Cursor, VS Code and Cline."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from harness.model.content import JSON
from harness.model.errors import ConfigError, LimitError, format_choice_hint
from harness.model.files import format_validation_error, parse_json, parse_yaml, read_text, validate_data
from harness.runtime.mcp.config_entry import MCPConfigEntry, suggest_key
from harness.runtime.mcp.variables import ConfigVariables
from harness.tools.approval import Approval

log = logging.getLogger("harness")
Server = TypeVar("Server")
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_STRING_OR_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")


class _MCPConfigInput(BaseModel, coerce_numbers_to_str=True):
    id: str
    default: str | None = None


class _MCPConfigSection(BaseModel):
    """An object in a config file that lists servers. Its other keys are ignored."""

    mcp_servers: JSON | None = Field(None, alias="mcpServers")
    servers: JSON | None = None
    inputs: list[_MCPConfigInput] = []
    disabled: list[str] = Field([], alias="disabledMcpServers")


def read_config(
    path: str | os.PathLike[str],
    create_server: Callable[..., Server],
    *,
    approval: Approval,
    inputs: Mapping[str, str],
    auth: Mapping[str, Any],
) -> list[Server]:
    """Return the result of `create_server(name, **options)` for each enabled server in the file at `path`."""
    file = Path(path).expanduser()
    entries, default_inputs = _read_entries(file)
    for name in auth:
        if name not in entries:
            raise ConfigError(
                f"auth= names {name!r}, which is not a server in {file}. {format_choice_hint(name, entries)}"
            )
    variables = ConfigVariables(_get_workspace_directory(file), {**default_inputs, **inputs})

    servers = []
    error_messages = []
    for name, raw_entry in entries.items():
        try:
            entry = MCPConfigEntry.model_validate(raw_entry)
            if entry.disabled or not entry.enabled:
                continue
            servers.append(
                create_server(name, approval=approval, auth=auth.get(name), **entry.build_options(variables))
            )
        except ValidationError as error:
            error_messages.append(f"The server {name!r} is skipped: {format_validation_error(error)}.")
        except (ConfigError, LimitError) as error:
            error_messages.append(f"The server {name!r} is skipped: {str(error).rstrip('.')}.")
        else:
            for warning in _collect_warnings(entry, approval, has_auth=name in auth):
                log.warning("%s: the server %r %s", file, name, warning)

    if error_messages and not servers:
        raise ConfigError(f"{file}: {' '.join(error_messages)}")
    for message in error_messages:
        log.warning("%s: %s", file, message)
    return servers


def _read_entries(file: Path) -> tuple[JSON, dict[str, str]]:
    """Return each server's unvalidated entry by name, and the default values of the file's inputs."""
    text = read_text(file)
    if file.suffix.lower() in (".yaml", ".yml"):
        data = parse_yaml(text, str(file))
    else:
        data = parse_json(_convert_to_strict_json(text), str(file))
    root = validate_data(data, JSON, str(file))

    raw_sections = [root, root.get("mcp", {})]  # VS Code's settings.json has them under "mcp".
    if isinstance(root.get("projects"), dict):  # Claude Code's ~/.claude.json also has servers per directory.
        raw_sections.append(root["projects"].get(Path.cwd().as_posix(), {}))
    sections = [validate_data(raw_section, _MCPConfigSection, str(file)) for raw_section in raw_sections]
    if all(section.mcp_servers is None and section.servers is None for section in sections):
        raise ConfigError(f'{file} lists no servers. Put them under "mcpServers", with that exact spelling.')

    entries: JSON = {}
    defaults = {}
    for section in sections:
        entries.update(section.servers or {})
        entries.update(section.mcp_servers or {})
        for name in section.disabled:
            entries[name] = {"disabled": True}
        defaults.update(
            {
                config_input.id: config_input.default
                for config_input in section.inputs
                if config_input.default is not None
            }
        )
    return entries, defaults


def _convert_to_strict_json(text: str) -> str:
    """Remove comments and trailing commas from `text`. Newlines are kept, so errors have correct line numbers."""

    def keep_strings(match: re.Match[str]) -> str:
        return match[1] or "\n" * match[0].count("\n")

    return _STRING_OR_TRAILING_COMMA.sub(keep_strings, _STRING_OR_COMMENT.sub(keep_strings, text))


def _get_workspace_directory(file: Path) -> Path:
    """Return the working directory in which the client that owns `file` would start its servers."""
    directory = Path(os.path.abspath(file)).parent
    if directory.name in (".vscode", ".cursor") and directory.parent != Path.home():
        return directory.parent
    if file.name == ".mcp.json":
        return directory
    return Path.cwd()


def _collect_warnings(entry: MCPConfigEntry, approval: Approval, has_auth: bool) -> list[str]:
    warnings = [f"has the key {key!r}, which is not used. {suggest_key(key)}".strip() for key in entry.unused_keys]
    if entry.auto_approve and approval:
        warnings.append("lists tools to approve automatically. That is ignored: a file cannot disable approval.")
    if entry.oauth and not has_auth:
        warnings.append("has OAuth settings, which are for another client. Pass auth= to authenticate.")
    return warnings
