"""The parse state of a Responses request."""

from __future__ import annotations

from ..parser import ParseState
from ..prompt import Json
from ..request import VendorRequest
from ..signatures import compute_short_digest


class ResponsesParseState(ParseState):
    """The state of a Responses request.

    Attributes:
        items: The input items, preceded by the stored history that `previous_response_id` names.
        known_tools: Every defined tool, deferred or not, keyed by name.
        tool_namespaces: The namespace of the calls to each tool that has one, keyed by tool name.
        reasoning_context: Which replayed reasoning remains in the prompt: "all_turns" or "current_turn".
        user_digest: The digest of `safety_identifier`.
        configuration_digest: The digest of the settings and tools, which precede all items.
        comparison_response_id: The earlier response against which to diagnose a cache miss, if requested.
    """

    def __init__(self, api_name: str, request: VendorRequest) -> None:
        super().__init__(api_name, request)
        self.items: list[Json] = []
        self.known_tools: dict[str, Json] = {}
        self.tool_namespaces: dict[str, str] = {}
        self.reasoning_context = "all_turns"
        self.user_digest = compute_short_digest(request.body.get("safety_identifier"))
        self.configuration_digest = 0
        self.comparison_response_id: str | None = None
