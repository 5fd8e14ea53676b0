"""The base class of the built-in codecs."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from typing_extensions import override

from harness import RequestError
from harness.plugin import JSON, Call, Codec, Definition

from ..schemas import SchemaConverter
from .errors import find_rejected_capabilities


class BuiltinCodec(Codec):
    """A codec for one model that converts schemas per its quirks and maps request errors to capabilities."""

    capabilities_by_error_text: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Maps a substring of an error message to the capabilities that may be unsupported, most likely first."""

    def __init__(self, model: str, quirks: Mapping[str, Any]) -> None:
        self.model = model
        self.quirks = quirks
        self.schema_converter = SchemaConverter(quirks)

    @override
    def unfit(self, tool: Definition) -> str | None:
        return None if tool.hosted else self.schema_converter.find_conversion_error(tool)

    @override
    def arguments(self, tool: Definition, arguments: JSON) -> JSON:
        return self.schema_converter.restore_arguments(tool, arguments)

    @override
    def refused(self, error: RequestError) -> tuple[str, ...]:
        return find_rejected_capabilities(error, self.capabilities_by_error_text)


def replace_calls(
    items: tuple[JSON, ...], calls: tuple[Call, ...], is_call: Callable[[JSON], bool], id_key: str
) -> tuple[JSON, ...] | None:
    """Return a copy of `items` with each tool call's id and name replaced by those in `calls`.

    Args:
        items: The wire items of one reply.
        calls: The replacement calls, in order.
        is_call: Returns whether an item is a tool call.
        id_key: The key under which an item stores its call id.

    Returns:
        The updated items, or None if the number of calls in `items` differs from `len(calls)`.
    """
    call_indexes = [index for index, item in enumerate(items) if is_call(item)]
    if len(call_indexes) != len(calls):
        return None
    updated_items = list(items)
    for index, call in zip(call_indexes, calls, strict=True):
        updated_items[index] = {**items[index], id_key: call.id, "name": call.name}
    return tuple(updated_items)
