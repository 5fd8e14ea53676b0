"""The parse state of an Interactions request."""

from __future__ import annotations

from ..parser import ParseState
from ..prompt import Json
from ..request import VendorRequest


class InteractionsParseState(ParseState):
    """The state of an Interactions request.

    Attributes:
        steps: The input steps, preceded by the stored history that `previous_interaction_id` names.
        mcp_servers: The names of the hosted MCP servers.
    """

    def __init__(self, api_name: str, request: VendorRequest) -> None:
        super().__init__(api_name, request)
        self.steps: list[Json] = []
        self.mcp_servers: set[str] = set()
