"""The drop-in's splicer for the Responses API."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import override

from harness.plugin import JSON, Call, Capabilities, ClientTool, Head, Item, Kind, Mending, Splicer, Unfamiliar

from ..common.splicing import (
    OPENAI_BASE_URL,
    OPENAI_KIND_BY_ROLE,
    append_text,
    collect_breakpoints,
    omit_fields,
    parse_openai_tool_choice,
    read_flat_tool,
    read_message_texts,
    reject_fields,
    replace_message_texts,
    write_effort,
    write_openai_tools,
)
from ..common.transcript import to_blocks
from .request import BREAKPOINT_FIELD, render_system_message, set_history_breakpoint
from .stream_filter import ResponsesStreamFilter
from .transcript import HOSTED_ITEM_PATTERN

CACHE_OPTIONS_FIELD = "prompt_cache_options"
_TOOL_MECHANISMS = ("native", "reveal", "mask")


class ResponsesSplicer(Splicer):
    """Reads and rewrites a client's requests to `/responses`."""

    name = "openai"
    home = OPENAI_BASE_URL
    stream_filter = ResponsesStreamFilter
    history = "input"
    previous_id_field = "previous_response_id"
    lookback = 20
    places_markers = True

    @override
    def serves(self, path: str) -> bool:
        return path.endswith("/responses")

    @override
    def lacks(self, caps: Capabilities) -> set[str]:
        """Exclude the mechanisms that give calls a `namespace`, which the client could not resolve to its tool.

        These are tool search, and `additional_tools` on models whose allow-list cannot name an added tool.
        """
        return {"quirks.tool_search"} if caps.mask_added else {"quirks.tool_search", "native"}

    @override
    def read_head(self, path: str, body: JSON, caps: Capabilities) -> Head:
        reject_fields(body, "conversation", "prompt", "background", "context_management")
        instructions = body.get("instructions") or ""
        follows_history = _has_late_instructions(caps)
        is_stored = body.get("store") is not False
        # Every request that continues from a stored response inherits its `input`, which must therefore keep exactly
        # the client's system text and effort. It does not inherit `instructions`.
        is_movable = follows_history and not is_stored
        return Head(
            stream=bool(body.get("stream")),
            system=None if follows_history else instructions,
            late_system=instructions if is_movable else "",
            choice=parse_openai_tool_choice(body.get("tool_choice")),
            markers=collect_breakpoints([body], CACHE_OPTIONS_FIELD),
            is_stored=is_stored,
            lacks=("effort_updates",) if is_stored or body.get("truncation") == "auto" else (),
            moved_text_role="system" if caps.system_messages and not (is_stored and instructions) else "",
            effort=(body.get("reasoning") or {}).get("effort"),
        )

    @override
    def read_tool(self, entry: JSON) -> ClientTool | JSON:
        return read_flat_tool(entry)

    @override
    def is_long(self, marker: Mapping[str, Any]) -> bool:
        return marker.get("ttl") == "12h"

    @override
    def read_item(self, item: JSON) -> Item:
        item_type = item.get("type") or ("message" if "role" in item else "item_reference")
        # Some clients regenerate or drop `id` and `status`, which are not part of the prompt.
        identity = omit_fields(item, "id", "status")
        if item_type == "message":
            return _read_multipart_item(OPENAI_KIND_BY_ROLE[item["role"]], omit_fields(identity, "type"), "content")
        if item_type == "function_call_output":
            return _read_multipart_item("result", identity, "output")
        if item_type == "function_call":
            return Item("reply", identity, calls=(Call(item["call_id"], item["name"]),))
        if item_type == "reasoning":  # `bound` is false, since the API itself drops reasoning after a prefix change.
            signature = item.get("id") or item.get("encrypted_content") or ""
            return Item("reply", identity if item.get("encrypted_content") else item, signature=signature)
        if item_type == "item_reference":
            return Item("reply", item, signature=item["id"])
        if item_type == "configuration_update":
            return Item("system", identity, lacks=("effort_updates", *(_TOOL_MECHANISMS if item.get("tools") else ())))
        if item_type == "additional_tools":
            tools = [self.read_tool(entry) for entry in item["tools"]]
            changes = tuple((tool.name, tool) for tool in tools if isinstance(tool, ClientTool))
            if len(changes) < len(tools):  # The item stays in place, and an allow-list could not name its tools.
                return Item("system", identity, lacks=_TOOL_MECHANISMS)
            return Item("change", changes=changes)
        if item_type.startswith("tool_search") or not HOSTED_ITEM_PATTERN.fullmatch(item_type):
            raise Unfamiliar(f"the history has an item of type {item_type!r}")
        return Item("result" if item_type.endswith(("_output", "_response")) else "reply", item)

    @override
    def read_system(self, body: JSON, items: list[JSON]) -> tuple[str, ...]:
        texts = read_message_texts(items)
        return () if texts is None else (body.get("instructions") or "", *texts)

    @override
    def write_system(self, body: JSON, items: list[JSON], texts: tuple[str, ...]) -> list[JSON]:
        _set_instructions(body, texts[0])
        return replace_message_texts(items, iter(texts[1:]))

    @override
    def build_allow_list(self, fields: JSON, tools: list[JSON]) -> JSON:
        choice = parse_openai_tool_choice(fields.get("tool_choice"))
        if choice not in ("auto", "required"):
            return {}
        references = [{key: tool[key] for key in ("type", "name", "server_label") if key in tool} for tool in tools]
        return {"tool_choice": {"type": "allowed_tools", "mode": choice, "tools": references} if tools else "none"}

    @override
    def with_note(self, result: JSON, note: str) -> JSON:
        if result["type"] != "function_call_output":
            raise Unfamiliar("the last result takes no text")
        return {**result, "output": append_text(result["output"], note, "input_text")}

    @override
    def write(self, body: JSON, headers: dict[str, str], mending: Mending) -> list[str]:
        write_openai_tools(body, mending, _replace_mode)

        write_effort(body, "reasoning", mending)

        has_no_breakpoints = not (mending.item_markers or mending.head.markers)
        is_marked = mending.replaces_markers and has_no_breakpoints
        if is_marked:
            _replace_implicit_breakpoint(body, mending)
        if mending.late_system:
            _move_instructions(body, mending)
            return ["instructions", "markers"] if is_marked else ["instructions"]
        if mending.caps.breakpoints and mending.opening_is_shared and has_no_breakpoints:
            is_marked = _set_prefix_breakpoint(mending) or is_marked
        if mending.moved_text and _has_late_instructions(mending.caps) and not mending.head.is_stored:
            _set_instructions(body, mending.moved_text)
        elif mending.moved_text:
            mending.items.append(render_system_message(mending.moved_text, has_breakpoint=False))
        return ["markers"] if is_marked else []


def _has_late_instructions(caps: Capabilities) -> bool:
    """The models that bind reasoning to the prefix are also those that put `instructions` after the history."""
    return caps.breakpoints and not caps.reasoning_survives


def _replace_mode(allow_list: JSON, mode: str) -> JSON:
    return {**allow_list, "mode": mode}


def _read_multipart_item(kind: Kind, item: JSON, field: str) -> Item:
    parts = to_blocks(item[field], "input_text")
    identity = {**item, field: [omit_fields(part, BREAKPOINT_FIELD) for part in parts]}
    return Item(kind, identity, markers=collect_breakpoints(parts, BREAKPOINT_FIELD), part_count=len(parts))


def _set_instructions(body: JSON, text: str) -> None:
    if text:
        body["instructions"] = text
    else:
        body.pop("instructions", None)


def _move_instructions(body: JSON, mending: Mending) -> None:
    """Move the stable part of `instructions` into `input`."""
    _set_instructions(body, mending.moved_text)
    may_be_single_request = mending.is_first_request and not mending.opening_is_shared
    message = render_system_message(mending.late_system, has_breakpoint=not may_be_single_request)
    mending.items.insert(mending.late_system_index, message)
    if may_be_single_request:
        # A cache write would increase the cost of a single request. Explicit mode writes only up to a breakpoint.
        body[CACHE_OPTIONS_FIELD] = {"mode": "explicit"}


def _replace_implicit_breakpoint(body: JSON, mending: Mending) -> None:
    """Set a breakpoint at the end of what will recur. If that is not the history, disable the implicit breakpoint."""
    if mending.goes_on:
        set_history_breakpoint(mending.items, mending.end, mending.transient_parts)
    else:
        set_history_breakpoint(mending.items, mending.previous)
        body[CACHE_OPTIONS_FIELD] = {"mode": "explicit"}


def _set_prefix_breakpoint(mending: Mending) -> bool:
    """Set a breakpoint on the system prompt, so that conversations share its cache entry. Return whether it was set."""
    return mending.items[0].get("role") in ("system", "developer") and set_history_breakpoint(mending.items, 1)
