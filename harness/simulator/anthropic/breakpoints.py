"""Parsing of the cache breakpoints (`cache_control`) of a Messages request."""

from __future__ import annotations

from itertools import pairwise

from ..parser import ParserComponent
from ..prompt import Json, PromptBlock
from .state import MessagesParseState
from .validation import EXTRA_INPUT_ERROR

MAX_BREAKPOINTS = 4


class MessagesBreakpointParser(ParserComponent[MessagesParseState]):
    """Sets the TTL of each block that has a breakpoint, and validates their number and order."""

    def __init__(self, state: MessagesParseState) -> None:
        super().__init__(state)
        self._last_cacheable_block: PromptBlock | None = None

    def parse_breakpoint(self, block: PromptBlock, item: Json) -> None:
        """Record `block` as cacheable, and set its TTL if `item` has `cache_control`."""
        self._last_cacheable_block = block
        if cache_control := item.get("cache_control"):
            block.ttl = self._parse_ttl(cache_control)

    def finalize_breakpoints(self) -> None:
        """Apply the top-level `cache_control`, and validate all breakpoints. Call this after the last block."""
        self._place_automatic_breakpoint()
        breakpoint_blocks = [block for block in self._prompt.blocks if block.ttl]
        if len(breakpoint_blocks) > MAX_BREAKPOINTS:
            self._validator.reject_request(
                f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. "
                f"Found {len(breakpoint_blocks)}."
            )
        for previous, block in pairwise(breakpoint_blocks):
            if block.ttl > previous.ttl:
                self._validator.reject_request(
                    f"{block.path}.cache_control.ttl: a ttl='1h' cache_control block must not come after a "
                    "ttl='5m' cache_control block."
                )

    def _place_automatic_breakpoint(self) -> None:
        cache_control, block = self._body.get("cache_control"), self._last_cacheable_block
        if not cache_control:
            return
        is_supported = self._request.platform != "bedrock"
        message = EXTRA_INPUT_ERROR.format("cache_control")
        if self._validator.accept_feature("auto_cache", message, is_supported) and block:
            ttl = self._parse_ttl(cache_control)
            if block.ttl not in (0, ttl):
                self._validator.reject_request(
                    "cache_control: the top-level ttl differs from that of the last cacheable block."
                )
            block.ttl = ttl

    def _parse_ttl(self, cache_control: Json) -> int:
        if cache_control.get("type") != "ephemeral" or cache_control.get("ttl", "5m") not in ("5m", "1h"):
            self._validator.reject_request("cache_control: type should be 'ephemeral', and ttl '5m' or '1h'")
        return 3600 if cache_control.get("ttl") == "1h" else 300
