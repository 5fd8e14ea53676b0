"""Parses and validates capability rules from files, plugins and the `capabilities` argument."""

import datetime
import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from harness.model.errors import ConfigError, format_choice_hint
from harness.planning.models.capabilities import Capabilities
from harness.planning.models.servers import CompatibleServer

_SELECTOR_KEYS = ("provider", "models", "platforms", "date")
_SERVER_KEYS = tuple(key_field.name for key_field in fields(CompatibleServer) if key_field.name != "provider")
_CAPABILITY_KEYS = tuple(key_field.name for key_field in fields(Capabilities))
_LIST_KEYS = ("models", "platforms", "key_variable", "hosts")
_KEY_SUGGESTIONS = {"base_url": "url", "api_base": "url", "api_key": "key_variable", "name": "provider"}


@dataclass(frozen=True)
class CapabilityRule:
    """Capability values, and the selectors for the models that they apply to. An empty selector matches everything.

    Attributes:
        capabilities: The `Capabilities` fields that the rule sets.
        provider: The name of an adapter or a compatible server.
        models: Model ids, or glob patterns that contain `*`.
        platforms: Platform names.
        date: The date of the rule's evidence.
        server: The `CompatibleServer` fields, if the rule adds a provider or modifies one.
        source: The location of the rule, for error messages and price reports.
    """

    capabilities: Mapping[str, Any]
    provider: str | None = None
    models: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    date: datetime.date | None = None
    server: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""

    @functools.cached_property
    def named_models(self) -> list[str]:
        """The entries of `models` that are literal ids, not glob patterns."""
        return [name for name in self.models if "*" not in name]


@dataclass(frozen=True)
class ModelIdPatterns:
    """The regular expressions for one provider's model ids.

    Attributes:
        claims: Matches the ids that select this provider when no provider prefix is given.
        ignore: Matches the date and platform affixes to strip from an id.
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}
    claims: re.Pattern[str] | None = None
    ignore: re.Pattern[str] | None = None


@dataclass(frozen=True)
class RuleFile:
    """The validated contents of a rule file.

    Attributes:
        rules: The rules, in order of increasing precedence.
        id_patterns: The model id patterns, keyed by provider.
        aliases: Provider names, keyed by alias.
        hints: Error message hints, keyed by a name that is commonly mistaken for a provider.
    """

    rules: list[CapabilityRule]
    id_patterns: dict[str, ModelIdPatterns] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _RuleFileSchema:
    __pydantic_config__: ClassVar = {"extra": "forbid"}
    rules: list[dict[str, Any]]
    names: dict[str, ModelIdPatterns] | None = None
    aliases: dict[str, str] | None = None
    hints: dict[str, str] | None = None


def load_rule_file(path: str | os.PathLike[str], label: str) -> RuleFile:
    """Load and validate the rule file at `path`. `label` identifies it in error messages and price reports."""
    from harness.model.files import load_file

    file = load_file(path, _RuleFileSchema)
    rules = [parse_rule(row, f"{label}, rule {number}") for number, row in enumerate(file.rules, 1)]
    return RuleFile(rules, file.names or {}, file.aliases or {}, file.hints or {})


def parse_rule(row: Mapping[str, Any], source: str) -> CapabilityRule:
    """Validate `row` as a rule, or raise a `ConfigError` that starts with `source`."""
    from harness.model.files import validate_data

    _check_keys(row, source)
    row = dict(row)
    for key in _LIST_KEYS:
        if isinstance(row.get(key), str):
            row[key] = [row[key]]
    if "provider" in row:
        row["provider"] = validate_data(row["provider"], str, f"{source}, provider").lower()

    server = _select_keys(row, _SERVER_KEYS)
    if server and "provider" not in row:
        raise ConfigError(f"{source}: {next(iter(server))!r} requires `provider`. Add the provider's name.")

    raw_capabilities = _select_keys(row, _CAPABILITY_KEYS)
    validated = validate_data(raw_capabilities, Capabilities, source)
    capabilities = {key: getattr(validated, key) for key in raw_capabilities}
    return validate_data(
        {**_select_keys(row, _SELECTOR_KEYS), "capabilities": capabilities, "server": server, "source": source},
        CapabilityRule,
        source,
    )


def _check_keys(row: Mapping[str, Any], source: str) -> None:
    known_keys = (*_SELECTOR_KEYS, *_SERVER_KEYS, *_CAPABILITY_KEYS)
    for key in row:
        if key not in known_keys:
            hint = format_choice_hint(_KEY_SUGGESTIONS.get(key, key), known_keys)
            raise ConfigError(f"{source}: {key!r} is not a capability. {hint}")


def _select_keys(row: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key in keys}
