"""The drop-in's splicer for the Messages API."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from typing_extensions import override

from harness.plugin import (
    JSON,
    Call,
    Capabilities,
    Choice,
    ClientTool,
    Head,
    Item,
    Kind,
    Mending,
    Splicer,
    Unfamiliar,
)

from ..common.splicing import (
    append_text,
    build_client_tool,
    check_block_types,
    collect_breakpoints,
    omit_fields,
    reject_fields,
    replace_block_texts,
    write_effort,
)
from ..common.transcript import to_blocks
from .breakpoints import (
    BREAKPOINT_FIELD,
    get_nested_blocks,
    place_breakpoints,
    replace_breakpoints,
    set_item_breakpoint,
)
from .parsing import THINKING_BLOCK_TYPES
from .request import INLINE_BETA, REFERENCE_BETA, REMINDER_BETA, add_tools_breakpoint, choose_moved_text_role
from .stream_filter import MessagesStreamFilter
from .transcript import HOSTED_BLOCK_PATTERN, TOOL_CHANGE_BLOCK_TYPES
from .transport import VENDOR, detect_cloud_platform

_TOOL_CHOICES: Mapping[str, Choice] = {"auto": "auto", "none": "none", "any": "required", "tool": "named"}
_KIND_BY_ROLE: Mapping[str, Kind] = {"user": "user", "assistant": "reply", "system": "system"}
# Claude Code starts its system prompt with this line, which has a new nonce in each request.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*")
_STANDARD_BLOCK_TYPES = (
    "text",
    "image",
    "document",
    "tool_use",
    "tool_result",
    *THINKING_BLOCK_TYPES,
    *TOOL_CHANGE_BLOCK_TYPES,
)


class MessagesSplicer(Splicer):
    """Reads and rewrites a client's requests to `/v1/messages`."""

    name = "anthropic"
    home = VENDOR.default_base_url
    own_headers: ClassVar[tuple[str, ...]] = ("anthropic-version",)
    rotating_token_platforms = ("vertex", "foundry", "bedrock", "bedrock-mantle")
    stream_filter = MessagesStreamFilter
    history = "messages"
    lookback = 9  # The cache lookback is 20 blocks, and each step adds a call block and a result block.
    places_markers = True

    @override
    def serves(self, path: str) -> bool:
        return path.endswith("/v1/messages")

    @override
    def resolve_platform(self, host: str, configured_platform: str | None) -> str | None:
        return configured_platform or detect_cloud_platform(host)

    @override
    def read_head(self, path: str, body: JSON, caps: Capabilities) -> Head:
        reject_fields(body, "thread", "compaction", "resumption", "fallbacks")
        system = to_blocks(body.get("system"))
        choice = (body.get("tool_choice") or {}).get("type", "auto")
        normalized_system = [omit_fields(block, BREAKPOINT_FIELD) for block in system]
        if normalized_system:
            normalized_system[0]["text"] = _BILLING_LINE.sub("", normalized_system[0]["text"])
        return Head(
            stream=bool(body.get("stream")),
            system=normalized_system,
            choice=_TOOL_CHOICES[choice],
            markers=collect_breakpoints([*system, body], BREAKPOINT_FIELD),
            marks_end=bool(body.get(BREAKPOINT_FIELD)),
            needs_markers=True,
            moved_text_role=choose_moved_text_role(caps),
            effort=(body.get("output_config") or {}).get("effort"),
        )

    @override
    def read_tool(self, entry: JSON) -> ClientTool | JSON:
        kind = entry.get("type") or "custom"
        if kind == "custom":
            return build_client_tool(entry, entry, entry["input_schema"])
        if kind.startswith("tool_search") or entry.get("defer_loading"):
            raise Unfamiliar("the model searches for tools itself")
        return omit_fields(entry, BREAKPOINT_FIELD)

    @override
    def markers(self, entry: JSON) -> tuple[JSON, ...]:
        return collect_breakpoints([entry], BREAKPOINT_FIELD)

    @override
    def is_long(self, marker: Mapping[str, Any]) -> bool:
        return marker.get("ttl") == "1h"

    @override
    def read_item(self, item: JSON) -> Item:
        content = to_blocks(item["content"])
        check_block_types(content, _is_known_block_type)
        changes = [change for block in content for change in self._read_tool_changes(block)]
        nested_blocks = [child for block in content for child in get_nested_blocks(block)]
        definitions = [
            block["tool"].get("definition") or {} for block in content if block["type"] in TOOL_CHANGE_BLOCK_TYPES
        ]
        markers = collect_breakpoints([*content, *nested_blocks, *definitions], BREAKPOINT_FIELD)
        other_blocks = [block for block in content if not _is_tool_change(block)]
        takes_call = bool(changes) and item["role"] == "user"
        if changes and not other_blocks and item.keys() == {"role", "content"}:
            return Item("change", markers=markers, changes=tuple(changes), takes_call=takes_call)

        types = {block["type"] for block in other_blocks}
        signatures = (
            block.get("signature") or block.get("data") or ""
            for block in other_blocks
            if block["type"] in THINKING_BLOCK_TYPES
        )
        calls = [Call(block["id"], block["name"]) for block in other_blocks if block["type"] == "tool_use"]
        return Item(
            "result" if "tool_result" in types else _KIND_BY_ROLE[item["role"]],
            identity={**item, "content": [_remove_breakpoints(block) for block in other_blocks]},
            calls=tuple(calls),
            signature=next(signatures, ""),
            bound=not types.isdisjoint(THINKING_BLOCK_TYPES),
            markers=markers,
            changes=tuple(changes),
            takes_call=takes_call,
            part_count=len(other_blocks),
            lacks=("effort_updates",) if item.get("output_config") else (),
        )

    def _read_tool_changes(self, block: JSON) -> list[tuple[str, ClientTool | bool]]:
        if block["type"] == "tool_result" and _is_tool_change(block):
            return [(reference["tool_name"], True) for reference in get_nested_blocks(block)]
        if block["type"] not in TOOL_CHANGE_BLOCK_TYPES:
            return []
        tool = block["tool"]
        if tool["type"] == "tool_reference":
            return [(tool["name"], block["type"] == "tool_addition")]
        defined = self.read_tool(tool["definition"]) if tool["type"] == "tool_definition" else None
        if not isinstance(defined, ClientTool):
            raise Unfamiliar("the history changes a hosted tool")
        return [(defined.name, defined)]

    @override
    def without_changes(self, item: JSON) -> JSON:
        return {**item, "content": [block for block in item["content"] if not _is_tool_change(block)]}

    @override
    def with_marker(self, item: JSON, marker: JSON) -> JSON:
        if collect_breakpoints(to_blocks(item["content"])[-1:], BREAKPOINT_FIELD):
            return item
        items = [item]
        set_item_breakpoint(items, 1, marker)
        return items[0]

    @override
    def replace_markers(self, item: JSON, *, is_long: bool) -> JSON:
        return {**item, "content": replace_breakpoints(to_blocks(item["content"]), is_long=is_long)}

    @override
    def read_system(self, body: JSON, items: list[JSON]) -> tuple[str, ...]:
        blocks = [] if items else to_blocks(body.get("system"))
        return tuple(_BILLING_LINE.sub("", block["text"]) for block in blocks)

    @override
    def write_system(self, body: JSON, items: list[JSON], texts: tuple[str, ...]) -> list[JSON]:
        blocks = to_blocks(body["system"])
        if billing_line := _BILLING_LINE.match(blocks[0]["text"]):
            texts = (f"{billing_line[0]}\n{texts[0].lstrip()}".rstrip(), *texts[1:])
        body["system"] = replace_block_texts(blocks, iter(texts), BREAKPOINT_FIELD)
        return items

    @override
    def render_reminder(self, text: str) -> JSON:
        return {"role": "system", "content": [{"type": "text", "text": text}], "clear_at": "next_user_message"}

    @override
    def without_reasoning(self, item: JSON) -> JSON | None:
        if item["role"] != "assistant":
            return item
        other_blocks = [block for block in to_blocks(item["content"]) if block["type"] not in THINKING_BLOCK_TYPES]
        return {**item, "content": other_blocks} if other_blocks else None

    @override
    def with_note(self, result: JSON, note: str) -> JSON:
        *earlier, last = result["content"]
        return {**result, "content": [*earlier, {**last, "content": append_text(last.get("content"), note)}]}

    @override
    def write(self, body: JSON, headers: dict[str, str], mending: Mending) -> list[str]:
        tools = mending.tools
        if mending.tool_markers:
            tools = add_tools_breakpoint(tools, mending.tool_markers[-1])
        if tools:
            body["tools"] = tools
        write_effort(body, "output_config", mending)
        betas = mending.rendered.get("extra_headers", {}).get("anthropic-beta", "")
        if mending.uses_reminders:
            betas += f",{REMINDER_BETA}"
        if betas:
            headers["anthropic-beta"] = _merge_betas(headers.get("anthropic-beta", ""), betas)
        optimizations = place_breakpoints(body, mending) if mending.caps.breakpoints else []

        if mending.moved_text and mending.head.moved_text_role == "turn_scoped":
            mending.items.append(self.render_reminder(mending.moved_text))
        elif mending.moved_text:
            _add_user_text(mending)
        return optimizations


def _add_user_text(mending: Mending) -> None:
    """Add the moved text to the last message: before a user's question, which it would displace, or after results."""
    last, block = mending.items[-1], {"type": "text", "text": mending.moved_text}
    blocks = to_blocks(last["content"])
    is_question = mending.end < len(mending.items) and blocks[0]["type"] != "tool_result"
    mending.items[-1] = {**last, "content": [block, *blocks] if is_question else [*blocks, block]}


def _is_known_block_type(block_type: str) -> bool:
    if block_type.startswith("tool_search"):
        return False
    return block_type in _STANDARD_BLOCK_TYPES or bool(HOSTED_BLOCK_PATTERN.fullmatch(block_type))


def _is_tool_change(block: JSON) -> bool:
    return block["type"] in TOOL_CHANGE_BLOCK_TYPES or any(
        child["type"] == "tool_reference" for child in get_nested_blocks(block)
    )


def _remove_breakpoints(block: JSON) -> JSON:
    stripped = omit_fields(block, BREAKPOINT_FIELD)
    if nested_blocks := get_nested_blocks(block):
        stripped["content"] = [omit_fields(child, BREAKPOINT_FIELD) for child in nested_blocks]
    return stripped


def _merge_betas(client_betas: str, injected_betas: str) -> str:
    betas = dict.fromkeys(beta.strip() for beta in f"{client_betas},{injected_betas}".split(",") if beta.strip())
    if INLINE_BETA in betas:
        # `INLINE_BETA` supersedes `REFERENCE_BETA`. A client adds the latter only after a tool addition, and a header
        # change may invalidate the cache.
        betas.pop(REFERENCE_BETA, None)
    return ",".join(betas)
