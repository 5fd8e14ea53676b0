"""Parsing of the top-level options of a Messages request."""

from __future__ import annotations

from ..parser import ParserComponent
from ..prompt import Json
from . import betas
from .state import CLOUD_PLATFORMS, MessagesParseState
from .validation import EXTRA_INPUT_ERROR, accept_beta_feature, check_fields


class MessagesOptionsParser(ParserComponent[MessagesParseState]):
    """Validates the beta flags and the sampling, thinking, effort and pre-warming options."""

    def parse_options(self, thinking: Json, output_config: Json, is_forced: bool) -> None:
        """Validate the options and store them in the state. `is_forced` is whether `tool_choice` forces a call."""
        state, body, validator = self._state, self._body, self._validator
        check_fields(state, "", body, "request")
        self._check_platform_betas()
        if self._request.headers.get("anthropic-version", "") >= "2026-10-21":
            for name in sorted(body.keys() & {"temperature", "top_p", "top_k"}):
                validator.reject_request(EXTRA_INPUT_ERROR.format(name))
        if "max_tokens" not in body and not self._request.is_token_count:
            validator.reject_request("max_tokens: Field required")

        self._parse_thinking_options(thinking)
        self._check_effort(output_config)
        has_thinking_budget = thinking.get("type") == "enabled"
        if is_forced and not self._model.supports_forced_tools:
            validator.reject_request('tool_choice: type "tool" and "any" are not supported for this model.')
        if is_forced and has_thinking_budget:
            validator.reject_request("Thinking may not be enabled when tool_choice forces tool use.")

        state.is_prewarm = body.get("max_tokens") == 0
        if state.is_prewarm and (
            self._request.stream or is_forced or has_thinking_budget or output_config.get("format")
        ):
            validator.reject_request(
                "max_tokens: 0 cannot be used with streaming, enabled thinking, a format or forced tool use."
            )
        if body.get("diagnostics") is not None:
            validator.accept_feature("diagnostics", EXTRA_INPUT_ERROR.format("diagnostics"))
        if body.get("mcp_servers"):
            self._parse_mcp_servers(body["mcp_servers"])

    def _check_platform_betas(self) -> None:
        platform, sent_betas = self._request.platform, self._state.betas
        if platform == "bedrock" and sent_betas & {betas.INLINE_TOOLS, betas.CLEAR_AT, *betas.MCP_INLINE}:
            self._validator.reject_request("invalid beta flag")
        if platform in CLOUD_PLATFORMS and (unsupported := sent_betas & {betas.INLINE_TOOLS, *betas.MCP_INLINE}):
            self._validator.reject_request(
                f"Unexpected value(s) `{'`, `'.join(sorted(unsupported))}` for the `anthropic-beta` header."
            )

    def _parse_thinking_options(self, thinking: Json) -> None:
        mode = thinking.get("type")
        if mode == "adaptive" and mode not in self._model.thinking_modes:
            self._validator.reject_request("adaptive thinking is not supported on this model")
        elif mode and mode not in self._model.thinking_modes:
            self._validator.reject_request(f'"thinking.type.{mode}" is not supported for this model.')
        if binding := thinking.get("block_binding"):
            enabling_betas = () if mode == "disabled" else (betas.THINKING_BINDING,)
            message = EXTRA_INPUT_ERROR.format(f"thinking.{mode}.block_binding")
            if accept_beta_feature(self._state, "block_binding", message, *enabling_betas):
                self._state.drops_stale_thinking = binding.get("prefix_mismatch_behavior") == "drop_block"

    def _check_effort(self, output_config: Json) -> None:
        levels = self._model.effort_levels
        if levels and output_config.get("effort", "high") not in levels:
            self._validator.reject_request(
                f"This model does not support effort level '{output_config['effort']}'. "
                f"Supported levels: {', '.join(levels)}."
            )

    def _parse_mcp_servers(self, servers: list[Json]) -> None:
        message = EXTRA_INPUT_ERROR.format("mcp_servers")
        if accept_beta_feature(self._state, "mcp_servers", message, *betas.MCP_ALL_VERSIONS):
            self._state.mcp_servers = {server["name"] for server in servers}
