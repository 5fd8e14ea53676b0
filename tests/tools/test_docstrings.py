"""Tool and parameter descriptions from docstrings."""

from __future__ import annotations

import pytest

from harness import tool


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    id: Which\n        one.\n\nReturns:\n    Cents.",
        "Args:\n    id (int): Which one.\nRaises:\n    KeyError: Cents.",
        "Parameters\n----------\nid : int\n    Which one.\n\nReturns\n-------\nint\n    Cents.",
        ":param id: Which\n    one.\n:type id: int\n:return: Cents.",
        "@param id: Which one.\n@return: Cents.",
    ],
)
def test_a_docstring_is_split_without_losing_text(section):
    def delete(id: int): ...

    delete.__doc__ = f"Delete a record.\n\n{section}\n\nOnly use this on drafts."
    subject_tool = tool(delete)
    assert subject_tool.parameters["properties"]["id"]["description"].split() == ["Which", "one."]
    assert subject_tool.description.startswith("Delete a record.")
    assert subject_tool.description.endswith("Cents.\n\nOnly use this on drafts.")
    assert "Which" not in subject_tool.description


@pytest.mark.parametrize("section", ["Args:\n    the id of a draft", "Args:\n    id: Which.\n    Note: a draft"])
def test_a_malformed_args_section_stays_in_the_description(section):
    def delete(id: int): ...

    delete.__doc__ = f"Delete.\n\n{section}"
    assert "a draft" in tool(delete).description
