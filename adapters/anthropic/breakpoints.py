"""Places the cache breakpoints of a client's Messages request for the drop-in."""

from collections.abc import MutableSequence

from harness.plugin import JSON, Mending

from ..common.splicing import omit_fields
from ..common.transcript import to_blocks
from .request import add_block_breakpoint, add_tools_breakpoint, set_history_breakpoint

BREAKPOINT_FIELD = "cache_control"
MAX_BREAKPOINTS = 4
MAX_LOOKBACK_BLOCKS = 20
_SHORT_BREAKPOINT = {"type": "ephemeral"}
_LONG_BREAKPOINT = {"type": "ephemeral", "ttl": "1h"}


def get_nested_blocks(block: JSON) -> list[JSON]:
    """Return the content blocks of a tool result, or [] for another block."""
    return to_blocks(block.get("content")) if block["type"] == "tool_result" else []


def replace_breakpoints(blocks: list[JSON], *, is_long: bool) -> list[JSON]:
    """Return `blocks` with each breakpoint set to the long TTL if `is_long`, and otherwise removed."""
    replaced_blocks = []
    for block in blocks:
        replacement = omit_fields(block, BREAKPOINT_FIELD)
        if is_long and block.get(BREAKPOINT_FIELD):
            replacement[BREAKPOINT_FIELD] = {**block[BREAKPOINT_FIELD], **_LONG_BREAKPOINT}
        if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
            replacement["content"] = replace_breakpoints(block["content"], is_long=is_long)
        replaced_blocks.append(replacement)
    return replaced_blocks


def place_breakpoints(body: JSON, mending: Mending) -> list[str]:
    """Add the breakpoints that the client omitted or misplaced.

    Returns:
        ["markers"] if one was added to the static prefix, or to a history whose cache entry it would otherwise miss.
    """
    if mending.replaces_markers:
        body.pop(BREAKPOINT_FIELD, None)
    if mending.long_cache:
        _extend_ttl(body)
    items, is_marked = mending.items, mending.history_is_marked
    cache_control = _LONG_BREAKPOINT if mending.long_cache else _SHORT_BREAKPOINT
    if is_marked and not mending.long_cache:
        cache_control = body.get(BREAKPOINT_FIELD) or mending.item_markers[-1]
    if mending.goes_on and not is_marked:
        _free_breakpoint(body, mending)
    breakpoint_count = _count_breakpoints(body, mending)

    is_beyond_lookback = bool(mending.previous) and _is_beyond_lookback(items, mending.previous)
    ends = []
    if not is_marked:
        ends = [mending.end, mending.previous] if mending.goes_on else [mending.previous]
    elif mending.appends and not body.get(BREAKPOINT_FIELD):
        ends = [mending.end]  # A breakpoint on the client's last block excludes the appended tool change.
    elif mending.appends or is_beyond_lookback:
        ends = [mending.previous]
    ends = [end for end in ends if end][: MAX_BREAKPOINTS - breakpoint_count]
    for end in ends:
        set_item_breakpoint(items, end, cache_control, mending.transient_parts if end == mending.end else 0)

    added_to_prefix = mending.opening_is_shared and not breakpoint_count and _set_prefix_breakpoint(body, cache_control)
    return ["markers"] if added_to_prefix or (ends and (is_beyond_lookback or not is_marked)) else []


def set_item_breakpoint(items: MutableSequence[JSON], end: int, cache_control: JSON, skipped_parts: int = 0) -> None:
    """Set `cache_control` on the last cacheable block of `items[:end]` before its last `skipped_parts` blocks."""
    last = items[end - 1]
    if last["content"] == "":
        return
    blocks = to_blocks(last["content"])
    kept_count = len(blocks) - skipped_parts
    items[end - 1] = {**last, "content": blocks[:kept_count]}
    set_history_breakpoint(items, end, cache_control)
    items[end - 1] = {**last, "content": [*items[end - 1]["content"], *blocks[kept_count:]]}


def _extend_ttl(body: JSON) -> None:
    for field in ("tools", "system"):
        if isinstance(body.get(field), list):
            body[field] = replace_breakpoints(body[field], is_long=True)
    if body.get(BREAKPOINT_FIELD):
        body[BREAKPOINT_FIELD] = {**body[BREAKPOINT_FIELD], **_LONG_BREAKPOINT}


def _count_breakpoints(body: JSON, mending: Mending) -> int:
    top_level_count = sum(bool(block.get(BREAKPOINT_FIELD)) for block in [body, *to_blocks(body.get("system"))])
    return top_level_count + len(mending.tool_markers[-1:]) + len(mending.item_markers)


def _free_breakpoint(body: JSON, mending: Mending) -> None:
    """If the client uses every breakpoint, remove the last but one of the system prompt, which has the least effect."""
    blocks = to_blocks(body.get("system"))
    indexes = [index for index, block in enumerate(blocks) if block.get(BREAKPOINT_FIELD)]
    if len(indexes) > 1 and _count_breakpoints(body, mending) == MAX_BREAKPOINTS:
        blocks[indexes[-2]] = omit_fields(blocks[indexes[-2]], BREAKPOINT_FIELD)
        body["system"] = blocks


def _is_beyond_lookback(items: MutableSequence[JSON], previous: int) -> bool:
    return sum(len(to_blocks(item["content"])) for item in items[previous:]) >= MAX_LOOKBACK_BLOCKS


def _set_prefix_breakpoint(body: JSON, cache_control: JSON) -> bool:
    if body.get("system"):
        body["system"] = add_block_breakpoint(to_blocks(body["system"]), -1, cache_control)
    elif body.get("tools"):
        body["tools"] = add_tools_breakpoint(body["tools"], cache_control)
    else:
        return False
    return True
