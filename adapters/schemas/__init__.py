"""Converts a tool's JSON Schema to a dialect that a vendor accepts.

The converted schema may be less restrictive than the original, since arguments are always validated against the
original. The quirk `schemas` selects the dialect. Without it, only the schema's root is flattened.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from harness import ConfigError
from harness.plugin import JSON, Definition, nodes, portable, root_rules

from . import normalization, property_names, references, strict
from .strict import StrictSubset

__all__ = ["SchemaConverter"]


@dataclass(frozen=True)
class SchemaDialect:
    """The constraints that one family of servers imposes in addition to JSON Schema 2020-12."""

    property_name_pattern: re.Pattern[str] | None = None
    """Property names that do not match this pattern are replaced."""
    gemini_rules: bool = False
    """Required properties must be declared, and a `$ref` must have no siblings and form no required cycle."""
    explicit_types: bool = False
    """References are inlined, and each `anyOf` branch declares its own type."""
    strict_subset: StrictSubset | None = None


_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
DIALECTS: Mapping[str, SchemaDialect] = {
    "anthropic": SchemaDialect(re.compile(r"[A-Za-z0-9_.-]{1,64}"), strict_subset=strict.ANTHROPIC_SUBSET),
    "openai": SchemaDialect(strict_subset=strict.OPENAI_SUBSET),
    "gemini": SchemaDialect(_IDENTIFIER, gemini_rules=True),
    # For a server that may forward the schema to any vendor, or compile it into a grammar.
    "plain": SchemaDialect(_IDENTIFIER, gemini_rules=True, explicit_types=True, strict_subset=strict.OPENAI_SUBSET),
}


@dataclass(frozen=True)
class _ConvertedSchema:
    """A schema converted to one dialect. Instances are cached and shared, so they must not be mutated."""

    dialect: SchemaDialect
    schema: JSON
    unflattened_schema: JSON
    original_names: Mapping[str, str]

    @cached_property
    def strict_schema(self) -> JSON | None:
        """The schema in the dialect's strict subset, or None if the subset cannot express it."""
        if self.dialect.strict_subset is None or root_rules(self.unflattened_schema):
            return None
        return strict.convert_to_strict(self.schema, self.dialect.strict_subset)


class SchemaConverter:
    """Converts schemas to the dialect named by `quirks["schemas"]`, and converts call arguments back."""

    def __init__(self, quirks: Mapping[str, Any]) -> None:
        name = quirks.get("schemas")
        if name and name not in list(DIALECTS):
            raise ConfigError(f"The quirk 'schemas' must be one of {', '.join(DIALECTS)}, not {name!r}.")
        self.dialect = DIALECTS[name] if name else None

    def convert_parameters(self, tool: Definition) -> JSON:
        """Return the non-strict schema to send for `tool`."""
        if self.dialect is None:
            return tool.schema
        return _convert_schema(tool.parameters_json, self.dialect).schema

    def convert_strict_parameters(self, tool: Definition) -> JSON | None:
        """Return the strict schema for `tool`, or None if it is not strict or the strict subset cannot express it."""
        if self.dialect is None or not tool.strict:
            return None
        return _convert_schema(tool.parameters_json, self.dialect).strict_schema

    def inline_parameters(self, tool: Definition) -> JSON | None:
        """Return the schema for `tool` with every `$ref` inlined, or None if it is recursive or would be too large."""
        schema = self.convert_parameters(tool)
        if self.dialect is None:
            return None if any("$ref" in node for node in nodes(schema)) else schema
        return references.inline_references(schema)

    def find_conversion_error(self, tool: Definition) -> str | None:
        """Return the reason why the schema of `tool` cannot be converted, or None. Journals store this text."""
        try:
            self.convert_parameters(tool)
        except ValueError as error:
            return f"its parameters cannot be sent, as {error}"
        return None

    def restore_arguments(self, tool: Definition, arguments: JSON) -> JSON:
        """Convert `arguments` that match the converted schema back to the original schema of `tool`."""
        if self.dialect is None:
            return arguments
        converted = _convert_schema(tool.parameters_json, self.dialect)
        subset = self.dialect.strict_subset
        drop_nulls = bool(tool.strict and subset and subset.all_required and converted.strict_schema)
        if not converted.original_names and not drop_nulls:
            return arguments
        return property_names.restore_arguments(
            arguments, converted.unflattened_schema, converted.original_names, drop_nulls=drop_nulls
        )


@lru_cache(maxsize=4096)
def _convert_schema(schema_json: str, dialect: SchemaDialect) -> _ConvertedSchema:
    """Convert a schema to `dialect`. `schema_json` is text, so it is hashable and decodes to a mutable copy."""
    schema = json.loads(schema_json)
    references.normalize_references(schema)
    normalization.normalize_schema(schema)
    if dialect.gemini_rules:
        normalization.declare_required_properties(schema)
    original_names = (
        property_names.rename_properties(schema, dialect.property_name_pattern) if dialect.property_name_pattern else {}
    )

    flattened = json.loads(json.dumps(portable(schema)))
    if dialect.gemini_rules:
        references.break_required_cycles(flattened)
    if dialect.explicit_types:
        flattened = references.inline_references(flattened) or flattened
        references.isolate_references(flattened)
        normalization.add_explicit_types(flattened)
    elif dialect.gemini_rules:
        references.isolate_references(flattened, allowed_siblings=("description", "default"))
    return _ConvertedSchema(dialect, flattened, schema, original_names)
