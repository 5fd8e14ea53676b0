"""The parse state of an Anthropic Messages request."""

from __future__ import annotations

from ..parser import ParseState
from ..prompt import Json
from ..request import VendorRequest

CLOUD_PLATFORMS = ("bedrock", "bedrock-mantle", "vertex")


class MessagesParseState(ParseState):
    """The state of a Messages request.

    Attributes:
        betas: The beta flags that are in effect, from the header and the body.
        known_tools: Every tool that a reference may name, deferred or not, keyed by name.
        mcp_servers: The names of the hosted MCP servers.
        listed_mcp_servers: The servers that have an `mcp_tool_listing` block in the history.
        drops_stale_thinking: Whether thinking that is bound to another prefix is dropped instead of rejected.
        last_thinking_serial: The signature serial of the last valid thinking block, or 0 if there is none.
    """

    call_wrapper_tokens = 50

    def __init__(self, api_name: str, request: VendorRequest) -> None:
        super().__init__(api_name, request)
        self.betas: set[str] = set()
        if "betas" not in request.rejected_features | request.ignored_features:
            header_betas = request.headers.get("anthropic-beta", "").split(",")
            self.betas = {beta.strip() for beta in [*header_betas, *(request.body.get("anthropic_beta") or ())]}
        self.cache_policy.merges_tool_blocks = request.platform not in CLOUD_PLATFORMS
        self.known_tools: dict[str, Json] = {}
        self.mcp_servers: set[str] = set()
        self.listed_mcp_servers: set[str] = set()
        self.drops_stale_thinking = False
        self.last_thinking_serial = 0
