"""Parsing and signature verification of the replayed thinking blocks of a Messages request."""

from __future__ import annotations

from ..parser import ParserComponent
from ..prompt import Json
from ..signatures import ReasoningSignature, compute_short_digest
from .state import MessagesParseState


class MessagesThinkingParser(ParserComponent[MessagesParseState]):
    """Retains, drops or rejects each thinking block, according to its signature."""

    def parse_thinking(self, path: str, part: Json, is_retained: bool) -> None:
        """Append the block for `part`. It is hidden from the model if it is stale or `is_retained` is False."""
        encoded_signature, text = part.get("signature") or part.get("data") or "", part.get("thinking", "")
        message = f"{path}: Invalid `signature` in `thinking` block"
        signature = self._validator.verify_signature(encoded_signature, message)
        if signature and signature.content_digest != compute_short_digest(text):
            self._validator.reject_request(
                f"{path}: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."
            )
        tokens = signature.tokens if signature else self._builder.count_text_tokens(text)
        self._builder.add_block(path, "reasoning", encoded_signature, tokens, binds_reasoning=False)
        if not is_retained:
            self._builder.hide_last_block()
        elif signature and (reason := self._find_drop_reason(path, signature)):
            self._state.dropped_reasoning.append({"type": "thinking_dropped", "path": path, "reason": reason})
            self._builder.hide_last_block()
        elif signature:
            self._state.last_thinking_serial = signature.serial

    def _find_drop_reason(self, path: str, signature: ReasoningSignature) -> str | None:
        if signature.model_digest != self._state.model_digest:
            return "model_binding_mismatch"
        # A client may omit the oldest thinking blocks, but not one between two others.
        is_consecutive = self._state.last_thinking_serial in (0, signature.position)
        has_same_prefix = signature.prefix_digest == self._builder.prefix_digest
        if not self._model.binds_reasoning or (has_same_prefix and is_consecutive):
            return None
        if not self._state.drops_stale_thinking:
            self._validator.reject_request(
                f"{path}: Invalid `signature` in `thinking` block. The block is bound to a different conversation. "
                'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
            )
        return "prefix_binding_mismatch"
