"""Validates and converts the settings that users pass as keyword arguments."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

from harness.model.content import JSON, replace_surrogates
from harness.model.errors import ConfigError
from harness.model.settings import Settings

_CREDENTIAL_KEY_PATTERN = re.compile(
    r"api.?key|secret|password|authorization|(access|auth|bearer).?token|headers$", re.IGNORECASE
)
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600}


class _InvalidValueError(ValueError):
    """A value has the wrong type or range for its setting."""


def reject_credentials(data: object, description: str, hint: str) -> None:
    """Raise `ConfigError` if `data`, which may be written to a journal, has a key that names a credential.

    `description` names `data` in the error message, and `hint` says how to pass the credential instead.
    """
    if isinstance(data, list):
        for item in data:
            reject_credentials(item, description, hint)
    elif isinstance(data, Mapping):
        for key, value in data.items():
            if _CREDENTIAL_KEY_PATTERN.search(str(key)) and value:
                raise ConfigError(
                    f"{description} would be stored with the session, so it must not contain {key!r}. {hint}"
                )
            if key not in ("schema", "json_schema"):  # A schema's keys are property names, not credentials.
                reject_credentials(value, description, hint)


def apply_options(settings: Settings, options: Mapping[str, Any]) -> Settings:
    """Return `settings` updated with `options`, ignoring keys that are not settings.

    Raises:
        ConfigError: If a value is invalid for its setting.
    """
    changes = {}
    for name, (parse, expected) in _SETTING_PARSERS.items():
        if name not in options or (name == "system" and callable(options[name])):  # The session calls a function.
            continue
        try:
            changes[name] = parse(options[name])
        except _InvalidValueError:
            raise ConfigError(f"{name} must be {expected}, not {options[name]!r:.60}.") from None
    return replace(settings, **changes)


def _allow_none(parse: Callable[[object], object]) -> Callable[[object], object]:
    return lambda value: None if value is None else parse(value)


def _parse_system_prompt(value: object) -> str:
    if not isinstance(value, str | None):
        raise _InvalidValueError
    return replace_surrogates(value) if value and value.strip() else ""


def _parse_lowercase_string(value: object) -> str:
    if not isinstance(value, str):
        raise _InvalidValueError
    return value.lower()


def _parse_boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise _InvalidValueError
    return value


def _parse_auto_compact(value: object) -> object:
    if isinstance(value, str) and value.lower() == "cheapest":
        return "cheapest"
    return _parse_boolean(value)


def _parse_positive_integer(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value <= 0:
        raise _InvalidValueError
    return value


def _parse_ttl(value: object) -> int:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+) ?([smh])", value.lower())):
        return int(match[1]) * _SECONDS_PER_UNIT[match[2]]
    return _parse_positive_integer(value)


def _parse_tool_choice(value: object) -> str | tuple[str, ...]:
    if isinstance(value, str):
        return value if value in ("auto", "none", "required") else (value,)
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        return tuple(value)
    raise _InvalidValueError


def _parse_budget(value: object) -> Decimal:
    try:
        amount = Decimal(str(value))
    except InvalidOperation:
        raise _InvalidValueError from None
    if not amount.is_finite() or amount < 0:
        raise _InvalidValueError
    return amount


def _parse_vendor_options(value: object) -> JSON:
    if not isinstance(value, Mapping):
        raise _InvalidValueError
    try:
        options: JSON = json.loads(json.dumps(dict(value), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"options must be plain JSON data: {error}.") from None
    reject_credentials(options, "options", "Pass credentials as api_key= or headers=.")
    return options


_SETTING_PARSERS: Mapping[str, tuple[Callable[[object], Any], str]] = {
    "system": (_parse_system_prompt, "a string or a function"),
    "strategy": (_parse_lowercase_string, "a string"),
    "predeclare": (_parse_boolean, "True or False"),
    "effort": (_allow_none(_parse_lowercase_string), "a string"),
    "max_tokens": (_allow_none(_parse_positive_integer), "an integer above 0"),
    "tool_choice": (_parse_tool_choice, '"auto", "none", "required", a tool\'s name or a list of names'),
    "cache_ttl": (_allow_none(_parse_ttl), 'a duration such as "1h", or a positive number of seconds'),
    "options": (_parse_vendor_options, "a dict of vendor-specific request fields"),
    "max_steps": (_parse_positive_integer, "an integer above 0"),
    "budget": (_allow_none(_parse_budget), "a non-negative amount in US dollars, such as 2.50"),
    "auto_compact": (_parse_auto_compact, 'True, False or "cheapest"'),
    "keep_alive": (_parse_boolean, "True or False"),
    "max_result_chars": (_parse_positive_integer, "an integer above 0"),
}
