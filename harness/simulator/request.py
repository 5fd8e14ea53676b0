"""A request to a simulated endpoint, and the error that rejects it."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass, field

from .prompt import Json

MAX_STORED_HISTORIES = 128


class VendorError(Exception):
    """An error response, with the message, code, parameter name and HTTP status that the vendor would send."""

    def __init__(self, message: str, code: str | None = None, param: str | None = None, status: int = 400) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.param = param
        self.status = status


@dataclass
class VendorRequest:
    """A decoded HTTP request and the configuration of the endpoint that received it.

    Attributes:
        body: The JSON body.
        model: The model id, from the URL or the body.
        headers: The HTTP headers, with lowercase names.
        platform: The hosting platform, such as "direct", "bedrock" or "azure".
        stream: Whether the response is streamed.
        is_token_count: Whether the request is for a token count instead of a reply.
        is_v1beta: Whether the request was sent to Gemini's v1beta API version.
        rejected_features: The features that the endpoint rejects with a 400.
        ignored_features: The features that the endpoint drops silently.
        check: Whether validation failures raise `VendorError`. If False, parsing continues past them.
        stored_histories: The server-side conversation histories, keyed by the id of their last response.
    """

    body: Json
    model: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    platform: str = "direct"
    stream: bool = False
    is_token_count: bool = False
    is_v1beta: bool = True
    rejected_features: frozenset[str] = frozenset()
    ignored_features: frozenset[str] = frozenset()
    check: bool = True
    stored_histories: OrderedDict[str, list[Json]] = field(default_factory=OrderedDict)

    def load_history(self, response_id: str | None, not_found_error: VendorError) -> list[Json]:
        """Return the items stored under `response_id`, or raise `not_found_error` if the id is unknown."""
        if response_id and response_id not in self.stored_histories and self.check:
            raise not_found_error
        return self.stored_histories.get(response_id or "", [])

    def store_history(self, response_id: str, items: list[Json]) -> None:
        """Store `items` under `response_id`, evicting the oldest history beyond `MAX_STORED_HISTORIES`."""
        self.stored_histories[response_id] = items
        if len(self.stored_histories) > MAX_STORED_HISTORIES:
            self.stored_histories.popitem(last=False)
