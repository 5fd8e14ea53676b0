"""The Interactions request parser, which determines the order of the prompt and validates the sequence of steps."""

from __future__ import annotations

from ..content import to_content_parts
from ..parser import ParserComponent
from ..prompt import Json
from ..request import VendorError
from . import history
from .functions import GeminiFunctionRegistry
from .interactions_state import InteractionsParseState
from .interactions_steps import CONTENT_PART_TYPES, InteractionsStepParser
from .interactions_tools import InteractionsToolParser
from .options import parse_options


class InteractionsRequestParser(ParserComponent[InteractionsParseState]):
    """Parses an Interactions request by delegating each part of it to a component."""

    def __init__(self, state: InteractionsParseState) -> None:
        super().__init__(state)
        self._functions = GeminiFunctionRegistry(state)
        self._tools = InteractionsToolParser(state, self._functions)
        self._step_parser = InteractionsStepParser(state, self._tools)

    def parse_body(self) -> None:
        """Parse the settings, tools, system instruction and steps, in cache order."""
        state, body = self._state, self._body
        config = body.get("generation_config") or {}
        choice = config.get("tool_choice")
        allowed_tools = choice["allowed_tools"] if isinstance(choice, dict) else {"mode": choice}
        mode = allowed_tools.get("mode") or "auto"

        parse_options(state, config.get("thinking_level"), mode, body.get("response_format"))
        self._tools.parse_tool_list(body.get("tools") or [])
        if body.get("system_instruction"):
            self._builder.add_text("system_instruction", "system", body["system_instruction"], wrapper_tokens=1)
        not_found_error = VendorError("Requested entity was not found.", status=404)
        stored_steps = self._request.load_history(body.get("previous_interaction_id"), not_found_error)
        state.steps = stored_steps + _normalize_input(body.get("input"))
        self._parse_steps(state.steps)
        if choice:
            self._functions.apply_tool_choice(mode, allowed_tools.get("tools"))

    def build_context_window_error(self) -> VendorError:
        """Return Gemini's error for a prompt that exceeds the context window."""
        return history.build_token_limit_error(self._state)

    def _parse_steps(self, steps: list[Json]) -> None:
        state, parser = self._state, self._step_parser
        if not steps:
            self._validator.reject_request("Missing input.")
        turn_start = max((index for index, step in enumerate(steps) if step["type"] == "user_input"), default=0)
        previous_type = ""
        is_signed = False  # Whether any model step since the last client step has a signature.
        for index, step in enumerate(steps):
            path, step_type = f"input.{index}", step["type"]
            parser.check_fields(path, step)
            if step_type != "function_result" and (previous_type == "function_result" or step_type.endswith("_input")):
                parser.check_no_pending_calls()
            if step_type in ("thought", "function_call") and step.get("signature"):
                is_signed = True
                history.parse_thought_signature(state, f"{path}.signature", step["signature"], index < turn_start)
            elif step_type == "user_input" or (step_type == "function_result" and not parser.is_hosted_result(step)):
                is_signed = False

            match step_type:
                case "user_input":
                    parser.parse_content(path, "user", step)
                case "model_output":
                    parser.parse_content(path, "assistant", step)
                case "system_input":
                    next_type = steps[index + 1]["type"] if index + 1 < len(steps) else ""
                    parser.parse_system_input(path, step, previous_type, next_type)
                case "function_call":
                    if index > turn_start and not is_signed:
                        history.reject_unsigned_call(state, step["name"], index)
                    parser.parse_call(path, step)
                case "function_result":
                    parser.parse_result(path, step)
                case "thought":
                    pass
                case _:
                    parser.parse_hosted_step(path, step)
            previous_type = step_type

        parser.check_no_pending_calls()
        ends_with_model_step = previous_type not in ("user_input", "function_result")
        history.check_prefill(state, ends_with_model_step and not self._body.get("continuation_token"))


def _normalize_input(value: Json | list[Json] | str | None) -> list[Json]:
    """Return the `input` field as a list of steps. It may also be one step, or the content of one user message."""
    items = [value] if isinstance(value, dict) else to_content_parts(value or None)
    if items and items[0]["type"] in CONTENT_PART_TYPES:
        return [{"type": "user_input", "content": items}]
    steps = []
    for item in items:
        content = to_content_parts(item.get("content")) if item["type"] == "user_input" else []
        # Recordings show that function results are also accepted as the content of a `user_input` step.
        has_only_results = content and all(part["type"] == "function_result" for part in content)
        steps += content if has_only_results else [item]
    return steps
