"""Request fields shared by OpenAI's Responses and Chat Completions APIs."""

import hashlib
import json
from functools import lru_cache

from harness.plugin import JSON, Call, Definition

from ..schemas import SchemaConverter


def render_function_fields(tool: Definition, schema_converter: SchemaConverter) -> JSON:
    """Return the name, description and parameters of `tool`. The `strict` field is included only if it is true."""
    fields = {"name": tool.wire, "description": tool.description}
    strict_parameters = schema_converter.convert_strict_parameters(tool)
    if strict_parameters is None:
        return {**fields, "parameters": schema_converter.convert_parameters(tool)}
    return {**fields, "parameters": strict_parameters, "strict": True}


def serialize_arguments(call: Call) -> str:
    """Return the arguments of `call` as JSON text."""
    return json.dumps(call.arguments)


@lru_cache(maxsize=64)
def compute_cache_key(*prefix_texts: str) -> str:
    """Return a key that routes requests with the same `prefix_texts` to the same prompt cache."""
    prefix = "\0".join(prefix_texts).encode(errors="replace")
    return f"harness-{hashlib.sha256(prefix).hexdigest()[:24]}"
