"""Parsing and verification of the replayed reasoning items of a Responses request."""

from __future__ import annotations

import re

from ..parser import ParserComponent
from ..prompt import Json
from ..signatures import ReasoningSignature
from .responses_state import ResponsesParseState

# The id that the writer gives to an item that follows reasoning. The group is the response's id suffix.
_DEPENDENT_ID_PATTERN = re.compile(r"(?:fc|msg)_sim(\w{14})r\d+")


class ResponsesReasoningParser(ParserComponent[ResponsesParseState]):
    """Retains, drops or rejects each reasoning item, and requires it to be replayed with the items that followed it."""

    def __init__(self, state: ResponsesParseState) -> None:
        super().__init__(state)
        self._reasoning_ids: set[str] = set()

    def parse_reasoning(self, index: int, item: Json, *, is_in_earlier_turn: bool) -> None:
        """Append the block for the reasoning item at `index`. It is hidden from the model if it is stale."""
        state, validator = self._state, self._validator
        item_id, encrypted_content = item.get("id", ""), item.get("encrypted_content")
        next_item = state.items[index + 1] if index + 1 < len(state.items) else {}
        if item_id and not self._is_valid_successor(next_item):
            message = f"Item '{item_id}' of type 'reasoning' was provided without its required following item."
            validator.reject_request(message, param="input")
        if encrypted_content is None and self._body.get("store") is False:
            validator.reject_request(f"Item with id '{item_id}' not found.", param="input", status=404)
        self._reasoning_ids.add(item_id)

        signature = None
        if encrypted_content is not None:
            message = f"The encrypted content for item {item_id} could not be verified."
            signature = validator.verify_signature(encrypted_content, message, "invalid_encrypted_content")
        # Ciphertext from the live API has no readable token count, but its length grows with the reasoning.
        tokens = signature.tokens if signature else max(0, len(encrypted_content or "") - 900) // 5
        content = item_id or encrypted_content
        self._builder.add_block(f"input.{index}", "reasoning", content, tokens, binds_reasoning=False)

        if is_in_earlier_turn and state.reasoning_context == "current_turn":
            self._builder.hide_last_block()
        elif signature and (reason := self._find_drop_reason(index, signature)):
            state.dropped_reasoning.append({"type": "reasoning", "id": item_id, "action": "removed", "reason": reason})
            self._builder.hide_last_block()

    def check_required_reasoning(self, item_id: str, item_type: str) -> None:
        """Reject the request if the item `item_id` was generated after a reasoning item that does not precede it."""
        match = _DEPENDENT_ID_PATTERN.fullmatch(item_id)
        if match and f"rs_sim{match[1]}" not in self._reasoning_ids:
            self._validator.reject_request(
                f"Item '{item_id}' of type '{item_type}' was provided without its required 'reasoning' item: "
                f"'rs_sim{match[1]}'.",
                param="input",
            )

    def _is_valid_successor(self, item: Json) -> bool:
        """Return whether `item` can follow reasoning that has an id. A function call never needs its own id."""
        if item.get("id") or item.get("type") == "function_call":
            return True
        is_model_output = item.get("role") == "assistant" or (item.get("type") or "").endswith("_call")
        return is_model_output and self._body.get("store") is False

    def _find_drop_reason(self, index: int, signature: ReasoningSignature) -> str | None:
        state = self._state
        if signature.model_digest != state.model_digest:
            return "model_mismatch"
        if not self._model.binds_reasoning:
            return None
        if signature.user_digest != state.user_digest:
            return "end_user_mismatch"
        # A client may delete items. If fewer items precede the reasoning now, only the settings and tools must match.
        has_only_deletions = signature.content_digest == state.configuration_digest and index < signature.position
        has_same_prefix = signature.prefix_digest == self._builder.prefix_digest
        return None if has_same_prefix or has_only_deletions else "prefix_mismatch"
