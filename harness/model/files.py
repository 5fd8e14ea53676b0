"""Parses and validates user-written YAML and JSON files, with errors that give the location and a suggested fix."""

import functools
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from pydantic import TypeAdapter, ValidationError

from harness.model.content import decode_text, read_bytes
from harness.model.errors import ConfigError, LimitError

T = TypeVar("T")
MAX_FILE_BYTES = 64 * 2**20
MAX_YAML_LENGTH = 4_000_000
MAX_INTEGER_LENGTH = 1000
MAX_LISTED_ERRORS = 5
MAX_ALIAS_GROWTH = 4_000_000
# Creating a TypeAdapter is slow, so one is cached for each type.
get_type_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)
# Patterns of common syntax errors, each with its fix.
_SYNTAX_HINTS = {
    r"^```": "remove the Markdown fence (```) around it",
    r"^\s*(//|/\*)": "remove the comment",
    r",\s*^\s*[}\]]|,[ ]*[}\]]": "remove the comma before the closing bracket",
    "\u00a0": "replace the non-breaking space with a plain one",
    "[\u201c\u201d]": "replace the curly quotes with straight ones",
    r"\A(?!.*\")(.*\n)? *\t": "indent with spaces, not tabs",
}
# Replacement messages for pydantic's errors, by error type.
_VALIDATION_HINTS = {
    "extra_forbidden": "unknown key; check its spelling and letter case",
    "unexpected_keyword_argument": "unknown key; check its spelling and letter case",
    "date_from_datetime_parsing": "write the date as YYYY-MM-DD",
    "int_type": "write a whole number, with no quotes or separators",
    "float_type": "write a number, with no quotes or separators",
}


def load_file(path: str | os.PathLike[str], model: type[T]) -> T:
    """Parse a `.json` file as JSON and any other as YAML, and validate it as `model`."""
    text = read_text(path)
    parse = parse_json if Path(path).suffix.lower() == ".json" else parse_yaml
    return validate_data(parse(text, str(path)), model, str(path))


def read_text(path: str | os.PathLike[str], limit: int = MAX_FILE_BYTES) -> str:
    """Read a non-empty text file of at most `limit` bytes, removing any byte order mark and normalizing newlines."""
    try:
        text = decode_text(read_bytes(path, limit, "file"))
    except LimitError as error:
        raise ConfigError(str(error)) from None
    if text is None:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if not text.strip():
        raise ConfigError(f"Cannot read {path}: it is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, source: str) -> Any:
    """Parse `text`, rejecting duplicate keys. Raises `ConfigError`, naming the file `source`, if it is invalid."""
    try:
        return json.loads(text, object_pairs_hook=_reject_duplicate_keys)
    except json.JSONDecodeError as error:
        cause = _find_syntax_hint(text, error.lineno) or error.msg
        raise ConfigError(f"{source}, line {error.lineno}, is not valid JSON: {cause}.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot read {source} as JSON: {error}.") from None


def parse_yaml(text: str, source: str) -> Any:
    """Parse `text` with the safe loader. Raises `ConfigError`, naming the file `source`, if it is invalid."""
    if len(text) > MAX_YAML_LENGTH:
        raise ConfigError(f"{source} exceeds the limit of {MAX_YAML_LENGTH:,} characters of YAML. Use a .json file.")
    try:
        return yaml.load(text, _StrictYamlLoader)
    except yaml.MarkedYAMLError as error:  # PyYAML's message quotes the line, which may contain an API key.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = _find_syntax_hint(text, line) or error.problem
        raise ConfigError(f"{source}, line {line}, is not valid YAML: {cause}.") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise ConfigError(f"Cannot read {source} as YAML: {error}.") from None


class _StrictYamlLoader(yaml.SafeLoader):
    """A safe loader that rejects duplicate keys and alias expansion beyond `MAX_ALIAS_GROWTH`."""

    def construct_document(self, node: yaml.Node) -> Any:
        source_length = node.end_mark.index
        if _compute_expanded_size(node, {}) > source_length + MAX_ALIAS_GROWTH:
            raise ValueError(f"its aliases (*name) add more than the limit of {MAX_ALIAS_GROWTH:,} characters")
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Construct `node`, replacing PyYAML's conversion errors, which omit the line number and quote the value."""
        tag_name = node.tag.rpartition(":")[2]
        message = f"the value is not a valid {tag_name}; correct it, or put it in quotes"
        if tag_name != "int" or len(node.value) <= MAX_INTEGER_LENGTH:  # Parsing base 60 takes quadratic time.
            with suppress(ValueError, LookupError, AttributeError, TypeError, OverflowError):
                return super().construct_object(node, deep)
        raise yaml.MarkedYAMLError(problem=message, problem_mark=node.start_mark)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        if isinstance(node, yaml.MappingNode):  # A !!map or !!set tag can be on any node.
            _reject_duplicate_keys([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return super().construct_mapping(node, deep)


def _compute_expanded_size(node: yaml.Node, sizes: dict[yaml.Node, float]) -> float:
    """Estimate the characters of `node` with every alias expanded. `sizes` memoizes the result for each node."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if node not in sizes:
        sizes[node] = math.inf  # If the recursion reaches this node again, the aliases form a cycle.
        children = itertools.chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes[node] = 1 + sum(_compute_expanded_size(child, sizes) for child in children)
    return sizes[node]


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} is given twice; keep one")
        result[key] = value
    return result


def _find_syntax_hint(text: str, line: int) -> str | None:
    """Return the fix for a common syntax error on `line` or the line before it, or None if no pattern matches."""
    context = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    for pattern, hint in _SYNTAX_HINTS.items():
        if re.search(pattern, context, re.MULTILINE):
            return hint
    return None


def validate_data(data: object, model: type[T], source: str) -> T:
    """Validate `data` as `model`. The `ConfigError` never quotes a value, because values can be credentials."""
    try:
        return cast(T, get_type_adapter(model).validate_python(data))
    except ValidationError as error:
        raise ConfigError(f"{source}: {format_validation_error(error)}") from None


def format_validation_error(error: ValidationError) -> str:
    """Format the first `MAX_LISTED_ERRORS` entries of `error`, each with its key path."""
    messages = []
    for detail in error.errors()[:MAX_LISTED_ERRORS]:
        location = ".".join(map(str, detail["loc"])) or "top level"
        message = _VALIDATION_HINTS.get(detail["type"], detail["msg"])
        if detail["input"] is None and detail["type"].endswith("_type"):
            message = "it has no value; give one"
        messages.append(f"{location}: {message.removeprefix('Value error, ')}")
    if error.error_count() > len(messages):
        messages.append(f"and {error.error_count() - len(messages):,} more")
    return "; ".join(messages)
