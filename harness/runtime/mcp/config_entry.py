"""Parses one server's entry in an MCP config file, accepting each client's key aliases."""

import io
import os
import shlex
import shutil
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, model_validator

from harness.model.content import JSON, decode_text, read_bytes
from harness.model.errors import ConfigError, suggest_closest
from harness.model.files import MAX_FILE_BYTES
from harness.runtime.mcp.variables import ConfigVariables

# Cline's timeout is in seconds, up to an hour. A larger value is Claude Code's, in milliseconds.
MAX_TIMEOUT_IN_SECONDS = 3_600

_ALIASES = {
    "url": ("url", "serverUrl", "httpUrl"),
    "type": ("type", "transportType", "transport"),
    "include": ("includeTools", "enabledTools", "allowedTools", "tools"),
    "exclude": ("disabledTools", "excludeTools"),
    "auto_approve": ("autoApprove", "alwaysAllow"),
    "oauth": ("oauth", "auth"),
}
_KEYS = ("command", "args", "env", "envFile", "cwd", "headers", "headersHelper", "timeout")
_FLAG_KEYS = ("disabled", "enabled", "sandboxEnabled")
KNOWN_KEYS = frozenset(_KEYS).union(_FLAG_KEYS, *_ALIASES.values())
# These only affect how another client shows, installs or debugs the server.
COSMETIC_KEYS = frozenset({"name", "description", "icon", "version", "gallery", "source", "dev", "alwaysLoad"})
_TRANSPORTS = {"": None, "stdio": None, "local": None, "http": "http", "streamablehttp": "http", "sse": "sse"}


def _define_aliased_field(field: str, default: Any) -> Any:
    return Field(default, validation_alias=AliasChoices(*_ALIASES[field]))


class MCPConfigEntry(BaseModel, coerce_numbers_to_str=True, extra="allow"):
    """One server's settings, with unexpanded placeholders."""

    command: str = ""
    args: list[str] = []
    env: dict[str, str | bool | None] = {}
    env_file: str = Field("", alias="envFile")
    cwd: str = ""
    url: str = _define_aliased_field("url", "")
    headers: dict[str, str] = {}
    headers_helper: str = Field("", alias="headersHelper")
    oauth: Any = _define_aliased_field("oauth", None)
    type: str = _define_aliased_field("type", "")
    timeout: float | None = Field(None, gt=0)
    include: list[str] | None = _define_aliased_field("include", None)
    exclude: list[str] = _define_aliased_field("exclude", [])
    auto_approve: list[str] | bool = _define_aliased_field("auto_approve", [])
    disabled: bool = False
    enabled: bool = True
    sandbox_enabled: bool = Field(False, alias="sandboxEnabled")

    @model_validator(mode="before")
    @classmethod
    def _normalize_entry(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if isinstance(data.get("transport"), dict):  # Cline's CLI nests the address under "transport".
            data = {**data, "transport": None, **data["transport"]}
        data = {key: value for key, value in data.items() if value is not None}
        if isinstance(data.get("env"), dict):
            data["env"] = {name: _stringify_number(value) for name, value in data["env"].items()}
        for key in data:
            _reject_misspelled_key(key)
        return data

    @property
    def unused_keys(self) -> list[str]:
        """The keys that have no effect: unknown keys, duplicate aliases and keys of the other transport."""
        misplaced = {"headers": self.headers} if self.command else {"args": self.args, "env": self.env}
        keys = [key for key, value in misplaced.items() if value]
        for key in self.model_extra or ():
            is_comment = key.startswith(("_", "$", "/"))
            if key not in COSMETIC_KEYS and not is_comment:
                keys.append(key)
        return keys

    def build_options(self, variables: ConfigVariables) -> JSON:
        """Return the keyword arguments for `MCPServer`, with placeholders expanded from `variables`."""
        if self.sandbox_enabled:
            raise ConfigError('"sandboxEnabled" is not supported; remove it to run the server without a sandbox')
        if self.headers_helper:
            raise ConfigError('"headersHelper" is not supported; list the headers in "headers"')
        transport_name = self.type.strip().lower().replace("-", "").replace("_", "")
        if transport_name not in _TRANSPORTS:
            raise ConfigError(f"its type is {self.type!r:.40}; use stdio, http or sse")
        if bool(self.command) == bool(self.url):
            raise ConfigError('it must have either "command" or "url"')

        options: JSON = {"exclude": self.exclude}
        if self.include is not None and "*" not in self.include:
            options["include"] = self.include
        if self.timeout:
            in_seconds = self.timeout <= MAX_TIMEOUT_IN_SECONDS
            options["timeout"] = self.timeout if in_seconds else self.timeout / 1000
        if self.url:
            options["url"] = variables.expand_placeholders(self.url)
            options["headers"] = {key: variables.expand_placeholders(value) for key, value in self.headers.items()}
            options["transport"] = _TRANSPORTS[transport_name] or "http"
        else:
            options["command"] = self._build_command(variables)
            options["env"] = self._build_environment(variables)
            options["cwd"] = variables.resolve_path(self.cwd)
        return options

    def _build_command(self, variables: ConfigVariables) -> list[str]:
        program = os.path.expanduser(variables.expand_placeholders(self.command).strip())
        if self.args or shutil.which(program) or (variables.workspace_directory / program).exists():
            return [program, *map(variables.expand_placeholders, self.args)]
        try:  # Cursor accepts an entire command line as "command".
            arguments = shlex.split(self.command, posix=os.name == "posix")
        except ValueError as error:
            raise ConfigError(f'its command cannot be split into arguments ({error}); use "args"') from None
        return [variables.expand_placeholders(argument) for argument in arguments]

    def _build_environment(self, variables: ConfigVariables) -> dict[str, str]:
        env = _read_env_file(variables.resolve_path(self.env_file)) if self.env_file else {}
        for name, value in self.env.items():
            if value is None:
                env.pop(name, None)
            elif isinstance(value, bool):
                env[name] = str(value).lower()
            else:
                env[name] = variables.expand_placeholders(value)
        return env


def _stringify_number(value: object) -> object:
    """Convert a number to a string, because pydantic would coerce 0 and 1 to booleans."""
    return str(value) if type(value) in (int, float) else value


def _reject_misspelled_key(key: str) -> None:
    """Raise `ValueError` if `key` misspells a known key: ignoring "disabledTool" would leave tools offered."""
    if key in KNOWN_KEYS or key in COSMETIC_KEYS:
        return
    normalized_key = key.strip().lower().replace("_", "").replace("-", "")
    for known in KNOWN_KEYS:
        if normalized_key in (known.lower(), known.lower()[:-1], f"{known.lower()}s"):
            raise ValueError(f"write the key {key!r} as {known!r}")


def suggest_key(key: str) -> str:
    """Return a hint that names the known key closest to `key`, or "" if there is none."""
    return "" if key in KNOWN_KEYS else suggest_closest(key, KNOWN_KEYS)


def _read_env_file(path: os.PathLike[str]) -> dict[str, str]:
    try:
        from dotenv import dotenv_values
    except ImportError:
        raise ConfigError("its envFile requires python-dotenv: pip install 'tool-routing-harness[mcp]'") from None

    text = decode_text(read_bytes(path, MAX_FILE_BYTES, "envFile"))
    if text is None:
        raise ConfigError(f"its envFile {path} is not UTF-8 text")
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}
