"""The function declaration and tool choice rules that both Gemini APIs share."""

from __future__ import annotations

import re
from typing import Any

from .. import schemas
from ..parser import ParserComponent, ParseState

MAX_DECLARATIONS = 512
_NAME_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")


class GeminiFunctionRegistry(ParserComponent[ParseState]):
    """Validates function definitions, and tracks which functions are callable.

    Attributes:
        declared_names: The functions in the top-level `tools`. An allow-list restricts only these.
    """

    def __init__(self, state: ParseState) -> None:
        super().__init__(state)
        self.declared_names: set[str] = set()
        self._appended_names: set[str] = set()

    def declare_function(
        self, path: str, name: str, description: str | None, schema: Any, tokens: int | None = None
    ) -> None:
        """Register a top-level function and append its block. By default, `tokens` is estimated from its size."""
        if name in self.declared_names:
            self._validator.reject_request(f"Duplicate function declaration found: {name}")
        if len(self.declared_names) == MAX_DECLARATIONS:
            self._validator.reject_request(f"At most {MAX_DECLARATIONS} function declarations can be specified.")
        self.declared_names.add(name)
        self._expose_function(path, name, description, schema)
        block = self._builder.add_block(path, "tool", (name, description, schema, tokens), tokens)
        block.label = name

    def append_function(self, path: str, name: str, description: str | None, schema: Any) -> None:
        """Register a function that is added in mid-conversation. The caller appends the block."""
        self._expose_function(path, name, description, schema)
        self._appended_names.add(name)

    def apply_tool_choice(self, mode: str, allowed_names: list[str] | None) -> None:
        """Restrict the callable functions by `mode` and `allowed_names`. An empty list is no restriction."""
        prompt, validator = self._prompt, self._validator
        if not self.declared_names:
            validator.reject_request("Function calling config is set without function_declarations.")
        if mode == "none":
            prompt.callable -= self.declared_names - self._appended_names
        elif mode == "any":  # A forced call can only select a top-level function.
            prompt.callable -= self._appended_names - self.declared_names
        unsupported_error = 'Invalid JSON payload received. Unknown name "allowed_tools".'
        if not allowed_names or not validator.accept_feature("allowed_tools", unsupported_error):
            return
        if mode not in ("any", "validated"):
            validator.reject_request("Please set allowed_function_names only when function calling mode is ANY.")
        if unknown := set(allowed_names) - prompt.visible:
            validator.reject_request(
                f"allowed_function_names should be a subset of the provided function names: {min(unknown)}"
            )
        prompt.callable -= self.declared_names - self._appended_names - set(allowed_names)
        self._state.allow_list = allowed_names

    def _expose_function(self, path: str, name: str, description: str | None, schema: Any) -> None:
        if not _NAME_PATTERN.fullmatch(name):
            self._validator.reject_request(
                f"{path}.name: Invalid function name. Must start with a letter or an underscore."
            )
        if schema and self._request.check and (message := schemas.find_gemini_error(schema)):
            self._validator.reject_request(f"{path}.parameters: {message}")
        self._builder.expose_tool(name, description, schema)
