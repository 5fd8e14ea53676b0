"""Parses SKILL.md. Its front matter is often not strict YAML, so each field that has an effect is parsed separately."""

import contextlib
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from harness.model.errors import ConfigError
from harness.model.files import parse_yaml, read_text

MAX_INSTRUCTION_BYTES = 2**20
_DISABLE_KEY = "disable-model-invocation"
_KEYS = ("name", "description", _DISABLE_KEY)
_FRONT_MATTER = re.compile(r"\s*+---[ \t]*(\n.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_QUOTED_SCALAR = r"""(?:"(?:[^"\\]|\\[\s\S])*+"|'(?:[^']|'')*+')(?=[ \t]*+(?:#|$))"""
# The match includes a quoted value, because a line inside the quotes can look like the start of a field.
_FIELD_START = re.compile(
    rf"""^["']?(?P<key>[\w$][\w ./-]*+)["']?:(?!//)(?P<value>\s*+{_QUOTED_SCALAR})?""", re.MULTILINE
)
# YAML also starts a comment at "#7" or "#general", which in a description is text.
_COMMENT = re.compile(r"^[ \t]*+#.*|(?<=\s)#++(?!\S).*", re.MULTILINE)


@dataclass(frozen=True)
class SkillDocument:
    """The contents of a SKILL.md. `name` is empty if the file has none."""

    name: str
    description: str
    disable_model_invocation: bool
    instructions: str


def parse_skill_file(file: Path) -> SkillDocument:
    """Parse `file`. Raise `ConfigError` if it has no front matter or description, or a field is invalid."""
    text = read_text(file, MAX_INSTRUCTION_BYTES)
    match = _FRONT_MATTER.match(text)
    if match is None:
        raise ConfigError(f"{file} must start with front matter: its name and description, between two lines of ---.")
    fields = _parse_fields(textwrap.dedent(match[1]), file)

    name, description = (_get_text_field(fields, key, file) for key in ("name", "description"))
    if not description:
        raise ConfigError(f"{file} requires a line `description: ...` that says when to use the skill.")
    flag = str(fields.get(_DISABLE_KEY) or "false").lower()
    if flag not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ConfigError(f"{file}: {_DISABLE_KEY} is {flag!r:.40}. It must be true or false.")
    return SkillDocument(name, description, flag in ("true", "yes", "on", "1"), text[match.end() :].strip())


def _parse_fields(front_matter: str, file: Path) -> dict[str, object]:
    if front_matter.lstrip().startswith("{"):  # A flow mapping, such as JSON, has no line structure.
        mapping = parse_yaml(front_matter, str(file))
        return {_normalize_key(str(key)): value for key, value in mapping.items()}

    fields: dict[str, object] = {}
    starts = list(_FIELD_START.finditer(front_matter))
    for index, start in enumerate(starts):
        key = _normalize_key(start["key"])
        if key not in _KEYS:
            continue
        if key in fields:
            raise ConfigError(f"{file}: the key {key!r} appears twice. Remove one.")
        end = starts[index + 1].start() if index + 1 < len(starts) else len(front_matter)
        source = front_matter[start.start() : end].partition(":")[2]
        fields[key] = _parse_value(key, source, file)
    return fields


def _parse_value(key: str, source: str, file: Path) -> object:
    """Parse a quoted or block scalar as YAML. Any other `source`, such as `Use when: ...` or `2048`, is literal."""
    text = " ".join(_COMMENT.sub("", f"{key}:{source}").partition(":")[2].split())
    if text.startswith(("'", '"', "|", ">")) or (key == "name" and text.startswith(("[", "{"))):
        with contextlib.suppress(ConfigError):
            return parse_yaml(f"{key}: {source}", str(file))[key]
    return text


def _normalize_key(key: str) -> str:
    return re.sub("[_ ]", "-", key.strip().lower())


def _get_text_field(fields: dict[str, object], key: str, file: Path) -> str:
    value = fields.get(key) or ""
    if not isinstance(value, str):
        raise ConfigError(f"{file}: the {key} must be a string. Put it in quotes.")
    return value.strip()
