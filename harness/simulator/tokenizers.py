"""Token count estimates for each vendor's tokenizer. `benchmarks/tokens.py` fits the weights."""

from __future__ import annotations

import math
import string
from dataclasses import dataclass, replace
from typing import NamedTuple

_CHARACTER_CLASSES = bytes.maketrans(
    (string.punctuation + string.digits).encode(), b"." * len(string.punctuation) + b"0" * len(string.digits)
)


class TextFeatures(NamedTuple):
    """The counts that predict a text's tokens. Code and JSON have more of the last three than prose has."""

    byte_count: float
    punctuation_count: float
    digit_count: float
    newline_count: float


def extract_features(text: str) -> TextFeatures:
    """Count the UTF-8 bytes, ASCII punctuation, digits and newlines of `text`."""
    classes = text.encode(errors="replace").translate(_CHARACTER_CLASSES)
    return TextFeatures(len(classes), classes.count(b"."), classes.count(b"0"), classes.count(b"\n"))


CODING_TEXT = TextFeatures(1000, 160, 23, 23)
"""The composition of 1,000 bytes of the coding agents' conversations on which the weights were fitted."""


@dataclass(frozen=True)
class Tokenizer:
    """A linear model of one tokenizer.

    Attributes:
        name: The family of models that share it.
        weights: The tokens that each unit of a feature adds.
        bytes_per_prose_token: The bytes per token of plain prose. No text is counted as fewer tokens than that.
        bytes_per_schema_token: The bytes per token of a tool definition, which each vendor renders in its own format.
        relative_error: The bound that is assumed on the error of a conversation's total.
    """

    name: str
    weights: TextFeatures
    bytes_per_prose_token: float
    bytes_per_schema_token: float
    relative_error: float

    def count_tokens(self, text: str) -> int:
        """Estimate the token count of `text`."""
        return round(self.estimate_tokens(extract_features(text)))

    def estimate_tokens(self, features: TextFeatures) -> float:
        """Estimate the token count of a text that has `features`."""
        weights = self.weights
        return max(
            features.byte_count / self.bytes_per_prose_token,
            features.byte_count * weights.byte_count
            + features.punctuation_count * weights.punctuation_count
            + features.digit_count * weights.digit_count
            + features.newline_count * weights.newline_count,
        )


CLAUDE_4 = Tokenizer("Claude up to 4.6", TextFeatures(0.239, 0.223, 1.01, 1.12), 4.3, 3.4, 0.08)
CLAUDE_5 = Tokenizer("Claude from 4.7", TextFeatures(0.287, 0.268, 1.21, 1.34), 3.0, 2.4, 0.15)
GPT = Tokenizer("GPT", TextFeatures(0.19, 0.299, 0.826, 0.627), 4.2, 5.8, 0.1)
GEMINI = Tokenizer("Gemini", TextFeatures(0.167, 0.46, 1.41, 1.8), 4.8, 3.6, 0.12)
UNKNOWN = replace(GPT, name="unknown", relative_error=0.25)


class TokenRatio(NamedTuple):
    """The tokens of one tokenizer for each token of another, and the bound on the relative error of that ratio."""

    ratio: float
    relative_error: float


def estimate_token_ratio(source: Tokenizer, target: Tokenizer) -> TokenRatio:
    """Estimate the tokens that `target` counts for each token that `source` counts, in `CODING_TEXT`."""
    if source is target and source is not UNKNOWN:
        return TokenRatio(1.0, 0.0)
    ratio = target.estimate_tokens(CODING_TEXT) / source.estimate_tokens(CODING_TEXT)
    return TokenRatio(ratio, math.hypot(source.relative_error, target.relative_error))
