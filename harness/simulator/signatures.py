"""Reasoning signatures. Each encodes the context in which it was issued, so verification is stateless."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from .prompt import compute_digest

_SIGNATURE_PREFIX = "SIM"


class ReasoningSignature(NamedTuple):
    """The decoded form of a signature. Every field is an unsigned 32-bit integer.

    Attributes:
        issuer: The digest of the vendor that issued it.
        model_digest: The digest of the model id.
        prefix_digest: The digest of the prompt that preceded the reasoning.
        tokens: The token count of the reasoning.
        serial: A number that identifies the response.
        content_digest: On Claude, the digest of the thinking text. On GPT, the digest of the settings and tools.
        position: On Claude, the `serial` of the previous thinking block. On GPT, the number of preceding items.
        user_digest: On GPT, the digest of `safety_identifier`.
    """

    issuer: int
    model_digest: int
    prefix_digest: int
    tokens: int
    serial: int
    content_digest: int = 0
    position: int = 0
    user_digest: int = 0

    def __str__(self) -> str:
        # An alphanumeric string whose length is a multiple of 4 round-trips through both base64 alphabets.
        fields = "".join(f"{value:08x}" for value in self)
        return f"{_SIGNATURE_PREFIX}0{fields}{compute_short_digest(fields):08x}"


CORRUPT_SIGNATURE = ReasoningSignature(0, 0, 0, 0, 0)
"""The result of decoding an empty or modified signature. Its `issuer` matches no vendor."""


def compute_short_digest(value: object) -> int:
    """Return a 32-bit digest of the JSON form of `value`."""
    return compute_digest(value) & 0xFFFFFFFF


@lru_cache(maxsize=16384)
def parse_signature(text: str) -> ReasoningSignature | None:
    """Decode `text`. Return None if no simulator issued it, or `CORRUPT_SIGNATURE` if its checksum is wrong."""
    if text and not text.startswith(_SIGNATURE_PREFIX):
        return None
    try:
        signature = ReasoningSignature(*(int(text[offset : offset + 8], 16) for offset in range(4, 68, 8)))
    except ValueError:
        return CORRUPT_SIGNATURE
    return signature if str(signature) == text else CORRUPT_SIGNATURE
