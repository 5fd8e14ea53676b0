"""Fetches all the pages of a server's tool list. A server that mishandles cursors keeps the tools that it did list."""

import math
from dataclasses import dataclass, field
from typing import Any

from harness.runtime.mcp import failures, sdk

MAX_TTL_MS = 3_600_000
MAX_PAGES = 1_000
MAX_PAGES_WITHOUT_NEW_TOOLS = 20
_METHOD_NOT_FOUND = -32601


@dataclass
class FetchedToolList:
    """The entries of all pages. `ttl_seconds` is their lowest TTL, and `warning` says why some may be missing."""

    entries: list[Any] = field(default_factory=list)
    ttl_seconds: float = math.inf
    warning: str = ""
    has_invalid_cursor: bool = False


async def fetch_tool_list(client: sdk.MCPClient) -> FetchedToolList:
    """Fetch every page. Restart once if the server rejects a cursor, as the list may have changed in between."""
    tool_list = await _fetch_pages(client)
    return await _fetch_pages(client) if tool_list.has_invalid_cursor else tool_list


async def _fetch_pages(client: sdk.MCPClient) -> FetchedToolList:
    result = FetchedToolList()
    cursor: str | None = None
    seen_cursors: set[str] = set()
    seen_names: set[str] = set()
    pages_without_new_tools = 0
    while len(seen_cursors) < MAX_PAGES and pages_without_new_tools < MAX_PAGES_WITHOUT_NEW_TOOLS:
        try:
            page = await client.list_tools(cursor)
        except Exception as error:
            code = failures.get_rejection_code(error)
            if code is None or (cursor is None and code != _METHOD_NOT_FOUND):
                raise
            if cursor is None:
                return FetchedToolList(ttl_seconds=0, warning="it does not implement tools/list, so it has no tools")
            if cursor:  # The specification makes "" a cursor, but many servers end their list with it.
                result.warning = f"it rejected its own nextCursor with error {code}, so some tools may be missing"
                result.has_invalid_cursor = True
            return result

        entries = page.get("tools") or []
        entries = entries if isinstance(entries, list) else [entries]
        result.entries += entries
        ttl_ms = page.get("ttlMs")
        ttl_ms = min(ttl_ms, MAX_TTL_MS) if isinstance(ttl_ms, int | float) and ttl_ms > 0 else 0
        result.ttl_seconds = min(result.ttl_seconds, ttl_ms / 1000)
        names = {str(entry.get("name")) for entry in entries if isinstance(entry, dict)}
        pages_without_new_tools = pages_without_new_tools + 1 if names <= seen_names else 0
        seen_names |= names

        next_cursor = page.get("nextCursor")
        if next_cursor is None or str(next_cursor) in seen_cursors:
            return result
        cursor = str(next_cursor)
        seen_cursors.add(cursor)
    result.warning = f"its tool list had not ended after {len(seen_cursors):,} pages, so some tools may be missing"
    return result
