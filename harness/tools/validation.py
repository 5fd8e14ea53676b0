"""Validates a tool's JSON Schema at definition, and the model's arguments against it before each call."""

import copy
import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.model.content import JSON
from harness.model.schemas import COMBINATOR_KEYWORDS, nodes, resolve, subschemas
from harness.tools.dialects import convert_to_latest_draft

if TYPE_CHECKING:
    import jsonschema_rs

MAX_SCHEMA_BYTES = 256 * 2**10
MAX_SCHEMA_DEPTH = 32
MAX_MESSAGE_CHARS = 400
# For a failed union the validator reports an error for every branch, which is exponential in the nesting depth.
# Above these limits on the arguments' depth and the schema's `$ref` count, a union is reported as a single error.
MAX_DEPTH_EXPLAINED = 4
MAX_REFERENCES_EXPLAINED = 16

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("properties", "patternProperties", "dependentSchemas", "$defs", "definitions"), (dict,)),
    **dict.fromkeys((*COMBINATOR_KEYWORDS, "prefixItems", "required", "enum"), (list,)),
    **dict.fromkeys(("description", "title", "pattern", "format", "$ref", "$dynamicRef"), (str,)),
    "type": (str, list),
}


class ParameterSchema:
    """A tool's validated and compiled JSON Schema. The constructor raises `ValueError` for an invalid one.

    `json` is a deep copy of the input. Remote references are never fetched.
    """

    def __init__(self, parameters: object) -> None:
        self.json = _copy_schema(parameters)
        _check_schema(self.json)
        self._validator = _compile_validator(self.json)

    def __reduce__(self) -> tuple[Any, ...]:
        """Recompile on copying and unpickling, because a compiled validator supports neither."""
        return ParameterSchema, (self.json,)

    @cached_property
    def arguments(self) -> dict[str, JSON]:
        """The schema of each declared argument by name, including those declared in the root's branches."""
        argument_schemas: dict[str, JSON] = {}
        followed = {"#"}
        branches: list[Any] = [self.json]
        while branches:
            branch = branches.pop()
            if not isinstance(branch, dict):
                continue
            for name, schema in branch.get("properties", {}).items():
                if not argument_schemas.get(name):
                    argument_schemas[name] = schema if isinstance(schema, dict) else {}
            for name in branch.get("required", ()):
                argument_schemas.setdefault(name, {})
            for keyword in COMBINATOR_KEYWORDS:
                branches += branch.get(keyword, ())
            branches += [branch.get("then"), branch.get("else"), *branch.get("dependentSchemas", {}).values()]
            if branch.get("$ref", "#") not in followed:
                followed.add(branch["$ref"])
                branches.append(resolve(branch["$ref"], self.json))
        return argument_schemas

    def validate_arguments(self, arguments: JSON) -> str | None:
        """Return the error message for the model, or None if `arguments` are valid."""
        try:
            if self._validator.is_valid(arguments):
                return None
        except ValueError as error:  # A value is not JSON. Fail closed, so that the tool does not run.
            return f"they could not be checked ({error})"
        return self._describe_first_error(arguments) or "they do not fit the schema"

    def _describe_first_error(self, arguments: JSON) -> str | None:
        import jsonschema_rs

        validator = self._validator
        if _exceeds_depth(arguments, MAX_DEPTH_EXPLAINED) or _count_references(self.json) > MAX_REFERENCES_EXPLAINED:
            try:
                validator = _compile_validator(_make_unions_opaque(self.json))
            except ValueError:  # A $ref points into a branch that `_make_unions_opaque` moved.
                return None
        try:
            validator.validate(arguments)
        except jsonschema_rs.ValidationError as error:
            return format_schema_error(error)
        return None


def _copy_schema(parameters: object) -> JSON:
    try:
        encoded = json.dumps(parameters, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"the schema is not JSON ({error})") from None
    if len(encoded) > MAX_SCHEMA_BYTES:
        raise ValueError(f"the schema has {len(encoded):,} bytes, but the limit is {MAX_SCHEMA_BYTES:,}")
    root = json.loads(encoded)
    if not isinstance(root, dict) or root.get("type", "object") != "object":
        raise ValueError('the root schema must be {"type": "object", ...}, as arguments are passed by name')
    return root


def _check_schema(root: JSON) -> None:
    """Validate every subschema of `root`, and the target of every `$ref`."""
    if "type" not in root:
        _reject_bare_properties(root)
    pending = [(root, 1)]
    followed = {"#"}
    while pending:
        node, depth = pending.pop()
        if depth > MAX_SCHEMA_DEPTH:
            raise ValueError(f"the schema nests deeper than the limit of {MAX_SCHEMA_DEPTH} levels")
        _check_keywords(node)
        pending += [(child, depth + 1) for _, _, child in subschemas(node)]
        for keyword in ("$ref", "$dynamicRef"):
            reference = node.get(keyword, "#")
            if reference not in followed:
                followed.add(reference)
                target = resolve(reference, root)
                if isinstance(target, dict):
                    pending.append((target, 1))
                elif not isinstance(target, bool):
                    raise ValueError(f"the $ref {reference!r} points to a value that is not a schema")


def _reject_bare_properties(root: JSON) -> None:
    """Raise `ValueError` if `root` is a dict of properties, which as a schema would accept any arguments."""
    keywords = {keyword for keyword, _, _ in subschemas(root)}.union(_VALUE_TYPES)
    for key, value in root.items():
        if isinstance(value, dict) and key not in keywords:
            raise ValueError('wrap the properties in {"type": "object", "properties": {...}}')


def _check_keywords(node: JSON) -> None:
    """Raise a specific `ValueError` for common mistakes in `node`. Compilation detects the others."""
    for keyword, value in node.items():
        expected = _VALUE_TYPES.get(keyword)
        if expected and not isinstance(value, expected):
            raise ValueError(f"{keyword!r} must be a {expected[0].__name__}, not {json.dumps(value)[:40]}")
    for value in node.get("properties", {}).values():
        if not isinstance(value, dict | bool):
            raise ValueError(f'a property must be a schema such as {{"type": "string"}}, not {json.dumps(value)[:40]}')
    types = node.get("type", [])
    for name in [types] if isinstance(types, str) else types:
        if name not in _TYPES:
            raise ValueError(f"{name!r} is not a JSON Schema type; use one of {', '.join(_TYPES)}")
    if not all(isinstance(name, str) for name in node.get("required", ())):
        raise ValueError("'required' must list property names")


def _compile_validator(schema: JSON) -> "jsonschema_rs.Validator":
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)
    except jsonschema_rs.ValidationError:
        pass  # Many real schemas mix the keywords of several drafts, or declare no draft.
    try:
        return jsonschema_rs.validator_for(convert_to_latest_draft(schema), offline=True, validate_formats=False)
    except jsonschema_rs.ValidationError as error:
        raise ValueError(format_schema_error(error)) from None


def _make_unions_opaque(schema: JSON) -> JSON:
    """Return a copy of `schema` in which unions are doubly negated, which suppresses their per-branch errors."""
    schema = copy.deepcopy(schema)
    for node in nodes(schema):
        for keyword in COMBINATOR_KEYWORDS:
            if _count_references(node.get(keyword)) > 1:
                opaque = {"not": {"not": {keyword: node.pop(keyword)}}}
                node.setdefault("allOf", []).append(opaque)
    return schema


def _count_references(value: object) -> int:
    return json.dumps(value).count('"$ref"')


def _exceeds_depth(value: object, levels: int) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return levels == 0 or any(_exceeds_depth(item, levels - 1) for item in value)


def format_schema_error(error: "jsonschema_rs.ValidationError") -> str:
    """Return the path and message of `error`. For a union, use the branch whose error has the deepest path."""
    while branches := getattr(error.kind, "context", None):
        failed = sorted((branch for branch in branches if branch), key=len)
        if len(failed) < len(branches):
            break
        error = max((branch[0] for branch in failed), key=lambda cause: len(cause.instance_path))

    message = error.message
    if error.schema_path[-1:] == ["not"]:
        message = "it has none of the forms that are allowed there"
    if len(message) > MAX_MESSAGE_CHARS:
        half = MAX_MESSAGE_CHARS // 2
        message = f"{message[:half]} ... {message[-half:]}"
    path = ".".join(map(str, error.instance_path))
    return f"{path}: {message}" if path else message
