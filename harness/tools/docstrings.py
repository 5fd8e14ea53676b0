"""Splits a docstring into a tool's description and the descriptions of its parameters.

Only the parameter sections are extracted. Other sections, such as `Returns:` and `Raises:`, stay in the description,
because they are useful to the model.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

_INDENTED_LINES = r"(?:\n+[ \t]+\S.*)"
_NUMPY_ENTRY = rf"(?:\n+[*\w]+(?: *:.*)?{_INDENTED_LINES}+|\n[*\w]+ *:.*)"
# The pattern of each style's parameter section, keyed by docstring_parser's name for the style.
_ARGUMENT_SECTIONS = {
    "GOOGLE": rf"^(?:Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments):[ \t]*({_INDENTED_LINES}+)",
    "NUMPYDOC": rf"^(?:Other )?Parameters[ \t]*\n-{{3,}}[ \t]*({_NUMPY_ENTRY}+)",
    "REST": rf"^(:(?:param|parameter|arg|argument|keyword|type) .*{_INDENTED_LINES}*)\n?",
    "EPYDOC": rf"^(@(?:param|keyword|type) .*{_INDENTED_LINES}*)\n?",
}
_HEADINGS = {"GOOGLE": "Args:", "NUMPYDOC": "Parameters\n----------"}


@dataclass(frozen=True)
class ParsedDocstring:
    """A tool's description, and its parameters' descriptions by name."""

    description: str
    arguments: dict[str, str]


def parse_docstring(text: str, parameter_names: Collection[str]) -> ParsedDocstring:
    """Parse `text`. A section that documents a name outside `parameter_names` also stays in the description."""
    arguments: dict[str, str] = {}
    for style, pattern in _ARGUMENT_SECTIONS.items():
        for section in reversed(list(re.finditer(pattern, text, re.MULTILINE))):
            entries = _parse_section(section[1], style)
            if entries is None:
                continue
            arguments.update(entries)
            if all(name in parameter_names for name in entries):
                text = text[: section.start()] + text[section.end() :]
    return ParsedDocstring(re.sub(r"\n{3,}", "\n\n", text).strip(), arguments)


def _parse_section(section: str, style: str) -> dict[str, str] | None:
    """Return each parameter's description, or None if `section` is not valid in `style`."""
    import docstring_parser

    heading = _HEADINGS.get(style, "")
    try:
        parsed = docstring_parser.parse(f"Summary.\n\n{heading}{section}", docstring_parser.DocstringStyle[style])
    except docstring_parser.ParseError:
        return None
    return {entry.arg_name.lstrip("*"): entry.description or "" for entry in parsed.params}
