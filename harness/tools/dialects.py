"""Normalizes a JSON Schema that mixes drafts, or whose patterns use the lenient syntax of JavaScript or Python."""

import copy
import re

from harness.model.content import JSON
from harness.model.schemas import nodes

# These keywords do not affect validation, so they are removed in case their values have the wrong type.
_ANNOTATIONS = ("examples", "deprecated", "readOnly", "writeOnly", "$comment")
_PATTERN_TOKEN = re.compile(r"-\\[dswDSW]-?|\\[dswDSW]-|\\[pPu]\{\w+(?:=\w+)?\}|\\.|\{(?:\d+,?\d*|,\d+)\}|[{}]")


def convert_to_latest_draft(schema: JSON) -> JSON:
    """Return an equivalent copy of `schema` in the syntax of draft 2020-12."""
    schema = copy.deepcopy(schema)
    for node in nodes(schema):
        for keyword in ("$schema", "$id", *_ANNOTATIONS):
            node.pop(keyword, None)
        if "required" in node:
            node["required"] = list(dict.fromkeys(node["required"]))
        if "pattern" in node:
            node["pattern"] = _PATTERN_TOKEN.sub(_normalize_pattern_token, node["pattern"])
        if isinstance(node.get("items"), list):
            node["prefixItems"] = node.pop("items") or [True]
            node["items"] = node.pop("additionalItems", True)
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(node.get(exclusive), bool):  # In draft 4 it is a boolean modifier of `bound`.
                is_exclusive = node.pop(exclusive)
                if is_exclusive and bound in node:
                    node[exclusive] = node.pop(bound)
    return schema


def _normalize_pattern_token(match: re.Match[str]) -> str:
    token = match[0]
    if token == r"\Z":
        return "$"
    if token in ("{", "}"):
        return f"\\{token}"
    if token.startswith("{,"):
        return token.replace("{,", "{0,")
    if token == r"\-":
        return token
    return token.replace("-", r"\-")  # Next to a character class, as in [\w-.], a hyphen is literal.
