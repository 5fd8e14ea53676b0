"""Structured output. It is requested in the prompt, since the vendors' output settings invalidate the prompt cache."""

import json
import re
from typing import Any

from typing_extensions import override

from harness.model.content import JSON
from harness.model.errors import ConfigError, OutputError
from harness.tools.validation import format_schema_error

_CODE_BLOCK = re.compile(r"```\w*(.*)```", re.DOTALL)
# Some servers leave the reasoning in the text. The opening tag is absent if the chat template supplied it.
_LEADING_REASONING = re.compile(r"\s*<(think|thinking|thought)>.*?(?:</\1>|\Z)|.*?\n</think>", re.DOTALL)


class OutputSchema:
    """The JSON Schema of a run's answer. `instruction` is the text that asks the model for such JSON."""

    def __init__(self, json_schema: JSON) -> None:
        self.json_schema = json_schema
        self.instruction = f"Give your final answer as JSON alone, fitting this schema: {json.dumps(json_schema)}"

    def parse_answer(self, text: str) -> Any:
        """Return the value that `text` encodes. Raises `OutputError`, whose message is sent to the model."""
        while reasoning := _LEADING_REASONING.match(text):
            text = text[reasoning.end() :]
        # If JSON follows a code block, the block may be a draft. The whole text then fails validation, and is retried.
        has_bare_json = text.lstrip().startswith(("{", "[", '"')) or text.rstrip().endswith("}")
        if not has_bare_json and (code_block := _CODE_BLOCK.search(text)):
            text = code_block[1]
        try:
            return self._validate_json(text)
        except ValueError as error:
            raise OutputError(f"The answer does not fit the schema: {error}.") from None

    def _validate_json(self, text: str) -> Any:
        """Return the value of the JSON `text`. Raises `ValueError` if it does not match the schema."""
        import jsonschema_rs
        from pydantic_core import from_json

        value = from_json(text, allow_inf_nan=False)
        try:
            jsonschema_rs.validate(self.json_schema, value, offline=True, validate_formats=True)
        except jsonschema_rs.ValidationError as error:
            raise ValueError(format_schema_error(error)) from None
        return value


class TypedOutputSchema(OutputSchema):
    """The schema of the type that was passed as `output=`. It parses an answer into an instance of that type."""

    def __init__(self, output_type: type[Any]) -> None:
        from pydantic import PydanticUserError, TypeAdapter
        from pydantic_core import SchemaError

        try:
            self._adapter = TypeAdapter[Any](output_type)
            super().__init__(self._adapter.json_schema())
        except (PydanticUserError, SchemaError, AttributeError, TypeError, KeyError):
            message = f"output= takes a pydantic model or another type with a JSON Schema, not {output_type!r}."
            raise ConfigError(message) from None

    @override
    def _validate_json(self, text: str) -> Any:
        from pydantic import ValidationError

        from harness.model.files import format_validation_error

        try:
            return self._adapter.validate_json(text)
        except ValidationError as error:
            raise ValueError(format_validation_error(error)) from None
