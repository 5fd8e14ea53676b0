"""Converts a call's arguments to their annotated types, with a bound on the work.

Pydantic converts a value once for each member of a union that has no discriminator. In a recursive union, that
multiplies at each level. The model chooses the depth, and a timeout cannot interrupt the conversion.
"""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from harness.model.content import JSON
from harness.model.errors import ToolError
from harness.model.schemas import nodes, resolve

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Converter = Callable[[dict[str, Any]], Any]
MAX_REPEATED_CONVERSIONS = 1_000_000
# A value that is converted at most this often does not count, so that long flat lists of unions have no limit.
MAX_UNCOUNTED_REPEATS = 64


def build_converter(adapter: "TypeAdapter[Any]", schema: JSON) -> Converter:
    """Return a function that validates arguments with `adapter`, whose JSON Schema is `schema`.

    The function raises ToolError for arguments that need more than MAX_REPEATED_CONVERSIONS.
    """
    subschemas = {id(node): node for node in nodes(schema)}
    has_union = "$defs" in schema and any(
        sum(branch.get("type") != "null" for branch in node.get("anyOf", ())) > 1 for node in subschemas.values()
    )

    def convert_arguments(arguments: dict[str, Any]) -> Any:
        if has_union:
            _check_conversion_count(arguments, schema, subschemas)
        return adapter.validate_python(arguments, strict=False)

    return convert_arguments


def _check_conversion_count(arguments: dict[str, Any], root: JSON, subschemas: dict[int, JSON]) -> None:
    """Raise `ToolError` if converting `arguments` would exceed `MAX_REPEATED_CONVERSIONS`."""
    total = 0
    # Each value is paired with its conversion count for each subschema, keyed by the subschema's id.
    pending: list[tuple[Any, Counter[int]]] = [(arguments, Counter([id(root)]))]
    while pending:
        value, counts = pending.pop()
        total += max(counts.total() - MAX_UNCOUNTED_REPEATS, 0)
        if total > MAX_REPEATED_CONVERSIONS:
            raise ToolError(
                "The tool did not run: its arguments nest unions so deeply that they need more than the limit of "
                f"{MAX_REPEATED_CONVERSIONS:,} conversions. Use fewer levels of nesting."
            )
        if not counts or not isinstance(value, dict | list):
            continue
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            child_counts: Counter[int] = Counter()
            for schema_id, count in counts.items():
                for child_id, repeats in _count_child_schemas(subschemas[schema_id], value, key, root).items():
                    child_counts[child_id] += count * repeats
            pending.append((child, child_counts))


def _count_child_schemas(
    schema: JSON, value: Any, key: str | int, root: JSON, followed: tuple[str, ...] = ()
) -> Counter[int]:
    """Count, by id, the subschemas that apply to the property or item `key` when `value` is converted to `schema`."""
    # A union with a discriminator tries one member. If the schema does not say which, count the most expensive.
    members = schema.get("oneOf", ())
    discriminator = schema.get("discriminator", {})
    tag = value.get(discriminator.get("propertyName")) if isinstance(value, dict) else None
    if isinstance(tag, str) and isinstance(member := discriminator.get("mapping", {}).get(tag), str):
        members = [{"$ref": member}]
    candidates = (_count_child_schemas(member, value, key, root, followed) for member in members)
    counts: Counter[int] = max(candidates, key=Counter.total, default=Counter())
    for branch in schema.get("anyOf", ()):
        counts += _count_child_schemas(branch, value, key, root, followed)
    reference = schema.get("$ref")
    if reference and reference not in followed:
        counts += _count_child_schemas(resolve(reference, root), value, key, root, (*followed, reference))

    if isinstance(key, str):
        fallback = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties"))
        child = schema.get("properties", {}).get(key, fallback)
    else:
        prefix = schema.get("prefixItems", ())
        child = prefix[key] if key < len(prefix) else schema.get("items")
    if isinstance(child, dict):
        counts[id(child)] += 1
    return counts
