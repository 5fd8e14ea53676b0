"""The composition of an API's request parser and response writer for one request."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from .cache import SimulatedCacheLookup, SimulatedUsage
from .parser import ParseState, StateT, VendorRequestParser
from .prompt import Json, Prompt
from .request import VendorError, VendorRequest
from .script import Reply
from .writer import VendorResponseWriter

__all__ = ["SimulatedApi", "VendorError", "VendorRequestHandler"]


@dataclass(frozen=True)
class SimulatedApi(Generic[StateT]):
    """The name of a wire API, and the classes that implement it."""

    name: str
    state_class: type[StateT]
    parser_class: Callable[[StateT], VendorRequestParser]
    writer_class: Callable[[StateT], VendorResponseWriter[StateT]]


class VendorRequestHandler:
    """Handles one request: call `parse_request`, then `complete_reply`, then `write_response`.

    Attributes:
        api_name: The name of the wire API.
        request: The request.
        state: The state that `parse_request` fills in.
        prompt: `state.prompt`.
        model: `state.model`.
        cache_policy: `state.cache_policy`.
        writer: The response writer, which also writes streams and errors.
    """

    def __init__(self, api: SimulatedApi[Any], request: VendorRequest) -> None:
        self._api = api
        self.api_name = api.name
        self.request = request
        self.state: ParseState = api.state_class(api.name, request)
        self.prompt: Prompt = self.state.prompt
        self.model = self.state.model
        self.cache_policy = self.state.cache_policy
        self.writer = api.writer_class(self.state)

    def parse_request(self) -> Prompt:
        """Parse and validate the request.

        Returns:
            The completed `prompt`.

        Raises:
            VendorError: The body has the wrong structure, or `request.check` is set and the vendor would reject it.
        """
        request, state = self.request, self.state
        parser = self._api.parser_class(state)
        try:
            if not request.model:
                state.validator.reject_request("model: Field required", param="model")
            state.builder.add_setting("model", state.model_id)
            parser.parse_body()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._build_structure_error(error) from error
        if request.check and not request.is_token_count and self.prompt.tokens > self.model.context_window:
            raise parser.build_context_window_error()
        return self.prompt

    def complete_reply(self, reply: Reply, usage: SimulatedUsage) -> Reply:
        """Return `reply` with call ids and any mandatory thinking added, and set the output token counts of `usage`."""
        return self.writer.complete_reply(reply, usage)

    def write_response(self, reply: Reply, usage: SimulatedUsage, lookup: SimulatedCacheLookup) -> Json:
        """Return the response body for `reply`. Raise `VendorError` if the API reports such a reply as an error."""
        return self.writer.write_response(reply, usage, lookup)

    def _build_structure_error(self, error: Exception) -> VendorError:
        """Convert the exception that a parser raised on a missing or mistyped field. Parsers do not check types."""
        parsed_paths = [block.path for block in self.prompt.blocks if block.kind != "setting"]
        location = f" after {parsed_paths[-1]}" if parsed_paths else ""
        cause = str(error)
        if isinstance(error, KeyError):
            cause = f"field {error} is required"
        elif "NoneType" in cause:
            cause = "a field is null where a value is needed"
        return VendorError(f"Unexpected request shape{location}: {cause}")
