"""Expands the `${...}` placeholders of an MCP config file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.model.errors import ConfigError

_PLACEHOLDER = re.compile(r"\$\{(?:(?P<source>\w+):(?!-))?(?P<name>[\w./-]+)(?::-(?P<default>[^}]*))?\}")


@dataclass(frozen=True)
class ConfigVariables:
    """The sources of placeholder values, in addition to the environment.

    Attributes:
        workspace_directory: The value of `${workspaceFolder}`, and the base of relative paths.
        inputs: The values of `${input:NAME}`, by name.
    """

    workspace_directory: Path
    inputs: Mapping[str, str]

    def expand_placeholders(self, text: str) -> str:
        """Expand `text`. Raise `ConfigError` for an undefined placeholder, which a server might use as its API key."""
        return _PLACEHOLDER.sub(self._resolve_placeholder, text)

    def resolve_path(self, text: str) -> Path:
        """Expand the placeholders and `~` in `text`, and resolve it against `workspace_directory`."""
        return self.workspace_directory / os.path.expanduser(self.expand_placeholders(text))

    def _resolve_placeholder(self, placeholder: re.Match[str]) -> str:
        source, name, default = placeholder.group("source", "name", "default")
        if source == "input":
            if name not in self.inputs:
                raise ConfigError(f"it requires {placeholder[0]}; pass inputs=, or use ${{env:NAME}} instead")
            return self.inputs[name]
        if source not in (None, "env"):
            raise ConfigError(f"only an editor can expand {placeholder[0]}; use ${{env:NAME}} instead")

        value = os.environ.get(name)
        if source is None and value is None:
            value = self._get_built_in_value(name)
        if not value and default is not None:
            return self.expand_placeholders(default)
        if value is None:
            raise ConfigError(f"it uses the environment variable {name}, which is not set")
        return value

    def _get_built_in_value(self, name: str) -> str | None:
        if name in ("workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR"):
            return str(self.workspace_directory)
        if name == "workspaceFolderBasename":
            return self.workspace_directory.name
        if name == "userHome":
            return str(Path.home())
        if name in ("pathSeparator", "/"):
            return os.sep
        return None
