"""The field checks, beta checks and error message templates that the Messages parser's components share."""

from __future__ import annotations

from ..prompt import Json
from .state import MessagesParseState

EXTRA_INPUT_ERROR = "{}: Extra inputs are not permitted"
UNKNOWN_TAG_ERROR = "{}: Input tag '{}' found using 'type' does not match any of the expected tags"
DEFERRED_CACHING_ERROR = "Tools with defer_loading cannot use prompt caching."

_FIELD_NAMES = {
    "request": "model messages max_tokens system tools tool_choice stream thinking output_config cache_control "
    "diagnostics metadata stop_sequences temperature top_p top_k mcp_servers container context_management speed "
    "compaction service_tier inference_geo billing_policy fallbacks fallback_credit_token resumption thread "
    "server_timeout_minutes anthropic_version anthropic_beta",
    "message": "role content clear_at output_config",
    "text": "type text citations cache_control",
    "document": "type source title context citations cache_control",
    "thinking": "type thinking signature",
    "tool_use": "type id name input caller toolset_name cache_control",
    "tool_result": "type tool_use_id content is_error status toolset_name cache_control",
    "tool_addition": "type tool cache_control",
    "tool_removal": "type tool cache_control",
    "custom": "type name description input_schema strict defer_loading allowed_callers input_examples "
    "eager_input_streaming cache_control",
}
_ALLOWED_FIELDS = {kind: frozenset(names.split()) for kind, names in _FIELD_NAMES.items()}


def check_fields(state: MessagesParseState, path: str, item: Json, kind: str) -> None:
    """Reject the request if `item` has a field that is not allowed for its `kind`."""
    if kind in _ALLOWED_FIELDS and not _ALLOWED_FIELDS[kind].issuperset(item):
        field = min(item.keys() - _ALLOWED_FIELDS[kind])
        state.validator.reject_request(EXTRA_INPUT_ERROR.format(f"{path}.{field}" if path else field))


def accept_beta_feature(state: MessagesParseState, feature: str, message: str, *enabling_betas: str) -> bool:
    """Return whether `feature` takes effect. Reject the request with `message` if it has none of `enabling_betas`."""
    if "betas" in state.request.ignored_features:
        return False
    return state.validator.accept_feature(feature, message, not state.betas.isdisjoint(enabling_betas))
