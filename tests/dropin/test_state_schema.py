"""A change to the schema of the records that the drop-in writes to a store requires a new namespace."""

import dataclasses

import msgspec
from msgspec import inspect

from harness.dropin.caching import hash_json
from harness.dropin.habits import ScopeHabits
from harness.dropin.loss_tracker import ScopeBalances
from harness.dropin.reminders import ReminderPage
from harness.dropin.state import STORE_NAMESPACE, FlagRecord, StaticPrefixRecord, StepRecord, StoredPrompt
from harness.planning.system_prompt import SystemOutline

RECORD_TYPES = [
    StepRecord,
    StaticPrefixRecord,
    StoredPrompt,
    ScopeBalances,
    FlagRecord,
    ScopeHabits,
    ReminderPage,
    SystemOutline,
]
TYPE_ATTRIBUTES = ("fields", "types", "item_type", "item_types", "key_type", "value_type", "values", "array_like")
# Add an entry for each new namespace. Never edit the entry of a namespace that was released.
SCHEMA_HASHES = {"dropin4": "2959270fdc3b69bcd3fd310773c1abd1"}


def describe_schema(node):
    """Convert a `msgspec.inspect` tree to JSON data with its field names, types and defaults, and no class names."""
    if isinstance(node, inspect.Field):
        default = node.default if node.default_factory is msgspec.NODEFAULT else node.default_factory()
        if isinstance(node.type, inspect.DataclassType | inspect.StructType) or default is msgspec.NODEFAULT:
            return [node.encode_name, describe_schema(node.type)]
        return [node.encode_name, describe_schema(node.type), default]
    if isinstance(node, inspect.Type):
        attributes = {name: describe_schema(getattr(node, name, None)) for name in TYPE_ATTRIBUTES}
        return [type(node).__name__, attributes]
    return [describe_schema(member) for member in node] if isinstance(node, tuple) else node


def hash_schema(record_types):
    return hash_json(describe_schema(inspect.multi_type_info(record_types)))


def test_the_record_schema_matches_its_namespace():
    message = "The stored schema changed. Increment STORE_NAMESPACE, and add the new hash to SCHEMA_HASHES."
    assert hash_schema(RECORD_TYPES) == SCHEMA_HASHES.get(STORE_NAMESPACE), message


def test_renaming_a_nested_field_changes_the_schema_hash():
    def build_record_type(field_name):
        nested_type = dataclasses.make_dataclass("Nested", [(field_name, int)])
        return msgspec.defstruct("Record", [("values", list[nested_type])])

    assert hash_schema([build_record_type("count")]) == hash_schema([build_record_type("count")])
    assert hash_schema([build_record_type("count")]) != hash_schema([build_record_type("total")])
