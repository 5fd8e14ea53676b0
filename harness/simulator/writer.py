"""The response writer interface, and the functions that all writers use."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Generic

from .cache import SimulatedCacheLookup, SimulatedUsage
from .parser import StateT
from .prompt import Json
from .request import VendorError
from .script import Call, Reply
from .signatures import ReasoningSignature, compute_short_digest

StreamEvent = tuple[str | None, Json | str]
"""The name and the data of a server-sent event."""

CITATION_SOURCE = {"url": "https://example.com/simulated", "title": "A simulated source"}
"""The source that a reply cites after a web search."""

MAX_DELTAS_PER_TEXT = 3


class VendorResponseWriter(ABC, Generic[StateT]):
    """Serializes the reply to one request, or an error, in one API's format.

    Attributes:
        id_suffix: The string that makes the ids in this response unique. It is empty until a reply is generated.
    """

    def __init__(self, state: StateT) -> None:
        self._state = state
        self._request = state.request
        self._body = state.request.body
        self._model = state.model
        self._prompt = state.prompt
        self.id_suffix = ""

    @abstractmethod
    def write_response(self, reply: Reply, usage: SimulatedUsage, lookup: SimulatedCacheLookup) -> Json:
        """Return the response body for `reply`, which `complete_reply` has completed."""

    @abstractmethod
    def iter_stream_events(self, response: Json) -> Iterator[StreamEvent]:
        """Yield the events that stream `response`."""

    @abstractmethod
    def write_error(self, error: VendorError) -> Json:
        """Return the response body for `error`."""

    def write_error_event(self, error: VendorError) -> StreamEvent:
        """Return the event that ends a stream with `error`."""
        return None, self.write_error(error)

    def write_token_count(self) -> Json:
        """Return the response body for a token count request."""
        return {"input_tokens": self._prompt.tokens}

    def complete_reply(self, reply: Reply, usage: SimulatedUsage) -> Reply:
        """Return `reply` with call ids and any mandatory thinking added, and set the output token counts of `usage`."""
        calls = [replace(call, id=call.id or self._generate_call_id(index)) for index, call in enumerate(reply.calls)]
        thinking = reply.thinking
        if thinking is None and self._requires_thinking(reply):
            thinking = ""

        builder = self._state.builder
        usage.thinking = reply.thinking_tokens or builder.count_text_tokens(thinking or "")
        call_tokens = sum(builder.count_call_tokens(call.name, call.serialize_arguments()) for call in calls)
        usage.output = usage.thinking + call_tokens
        if reply.text:
            usage.output += builder.count_text_tokens(reply.text) + 1
        return replace(reply, calls=calls, thinking=thinking)

    def _requires_thinking(self, reply: Reply) -> bool:
        if reply.thinking_tokens or (self._model.requires_call_signatures and reply.calls):
            return True
        return self._model.always_thinks and bool(reply.text or reply.calls)

    def _generate_call_id(self, index: int) -> str:
        return f"call_{self.id_suffix}{index:010}"

    def _sign_reasoning(self, tokens: int, content_digest: int = 0, position: int = 0, user_digest: int = 0) -> str:
        """Return an encoded signature. The parameters are the `ReasoningSignature` fields of the same names."""
        state = self._state
        signature = ReasoningSignature(
            issuer=state.signature_issuer,
            model_digest=state.model_digest,
            prefix_digest=state.builder.prefix_digest,
            tokens=tokens,
            serial=compute_short_digest(self.id_suffix),
            content_digest=content_digest,
            position=position,
            user_digest=user_digest,
        )
        return str(signature)


def iter_calls(reply: Reply, *vendor_length_stops: str) -> Iterator[tuple[Call, bool]]:
    """Yield each call of `reply`, and whether the output token limit truncated it.

    Args:
        reply: The scripted reply.
        *vendor_length_stops: The vendor's stop reasons for that limit.
    """
    is_truncated = reply.stop in ("length", "context", *vendor_length_stops)
    for number, call in enumerate(reply.calls, 1):
        yield call, is_truncated and number == len(reply.calls)


def split_into_chunks(text: str) -> list[str]:
    """Split `text` into at most `MAX_DELTAS_PER_TEXT` chunks, one for each stream delta."""
    size = max(1, math.ceil(len(text) / MAX_DELTAS_PER_TEXT))
    return [text[start : start + size] for start in range(0, len(text), size)]
