"""The record of one attempt at a model request."""

from dataclasses import dataclass

from harness.engine.history import PendingRequest
from harness.model.content import JSON
from harness.providers.codec import Codec
from harness.providers.endpoint import Endpoint


@dataclass
class OutgoingRequest:
    """A planned request, and its progress.

    Attributes:
        body: The request body.
        endpoint: The endpoint for which it was planned.
        codec: The codec that rendered `body`, and that parses the response.
        draft: The engine's plan of the request.
        offered: The tools that it adds to the offered set that the model knows.
        retracted: The tools that it removes from that set.
        was_sent: Whether it has been passed to the transport.
        streamed_chars: The number of characters of text, reasoning and arguments received so far.
        response: The complete response. It can report usage even if it contains an error instead of a reply.
    """

    body: JSON
    endpoint: Endpoint
    codec: Codec
    draft: PendingRequest
    offered: tuple[str, ...]
    retracted: tuple[str, ...]
    was_sent: bool = False
    streamed_chars: int = 0
    response: JSON | None = None
