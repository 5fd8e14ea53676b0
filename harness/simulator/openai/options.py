"""Parsing of the effort, cache options and cache breakpoints that both OpenAI APIs share."""

from __future__ import annotations

from ..parser import ParserComponent, ParseState
from ..prompt import Json, PromptBlock
from .validation import check_length

MAX_CACHE_KEY_LENGTH = 64
OVERHEAD_TOKENS = 3
_TTL_SECONDS = {"30m": 1800, "12h": 43200}


class OpenAIOptionsParser(ParserComponent[ParseState]):
    """Fills in the request's cache policy. `supported_ttls` has the TTL values that the API accepts."""

    def __init__(self, state: ParseState, supported_ttls: tuple[str, ...]) -> None:
        super().__init__(state)
        self._policy = state.cache_policy
        self._supported_ttls = supported_ttls

    def parse_options(self, effort: str | None) -> Json:
        """Validate `effort` and the cache settings. Return `prompt_cache_options`, or {} if they have no effect."""
        body = self._body
        if effort and self._model.effort_levels and effort not in self._model.effort_levels:
            self._validator.reject_request(
                f"Unsupported value: '{effort}' is not supported with this model.", "unsupported_value", "effort"
            )
        check_length(self._state, "prompt_cache_key", body.get("prompt_cache_key") or "", MAX_CACHE_KEY_LENGTH)
        for name in ("prompt_cache_key", "service_tier"):
            self._builder.add_setting(name, None if body.get(name) in ("auto", "default") else body.get(name))
        self._prompt.overhead_tokens = OVERHEAD_TOKENS
        self._policy.ttl = 300 if body.get("prompt_cache_retention") == "in_memory" else 1800
        options: Json = body.get("prompt_cache_options") or {}
        if not options or not self._accept_cache_parameter("prompt_cache_options"):
            return {}
        self._policy.ttl = self._parse_ttl(options)
        self._policy.has_implicit_breakpoint = options.get("mode") != "explicit"
        return options

    def parse_breakpoint(self, block: PromptBlock, explicit_breakpoint: Json) -> None:
        """Set the TTL of `block` from its `prompt_cache_breakpoint`, if the model supports breakpoints."""
        if self._accept_cache_parameter("prompt_cache_breakpoint"):
            block.ttl = self._parse_ttl(explicit_breakpoint)

    def _accept_cache_parameter(self, param: str) -> bool:
        """Return whether `param` takes effect. Models before GPT-5.6 ignore the options and reject breakpoints."""
        is_supported = self._model.cache_rule == "breakpoints"
        is_ignored = param == "prompt_cache_options" or not self._model.is_known
        message = f"{param} is not supported on this model"
        is_accepted = self._validator.accept_feature("breakpoints", message, is_supported or is_ignored, param)
        return is_accepted and is_supported

    def _parse_ttl(self, options: Json) -> int:
        if (ttl := options.get("ttl")) and ttl not in self._supported_ttls:
            message = f"Invalid value: '{ttl}'. Supported values are: {', '.join(self._supported_ttls)}."
            self._validator.reject_request(message, "invalid_value", "ttl")
        return _TTL_SECONDS.get(ttl or "", self._policy.ttl)
