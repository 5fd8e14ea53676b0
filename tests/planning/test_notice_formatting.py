"""The text generated for tool and skill changes."""

import pytest

from harness.model.messages import Definition
from harness.planning import notices
from harness.planning.prompt_tools import ToolChange


def build_definitions(count, letter="t"):
    return tuple(Definition("unseen", f"{letter}{number}") for number in range(count))


@pytest.mark.parametrize(
    ("removed_count", "remaining_count", "named_removed_count", "named_remaining_count"),
    [(1, 0, 1, 0), (1, 20, 1, 0), (20, 1, 20, 0), (21, 1, 0, 1), (22, 11, 22, 0), (23, 11, 0, 11)],
)
def test_notice_lists_the_shorter_side_of_a_large_change(
    removed_count, remaining_count, named_removed_count, named_remaining_count
):
    notice = notices.format_notice(
        ToolChange(soft_removed=build_definitions(removed_count, "g"), offered=build_definitions(remaining_count))
    )
    assert notice.count("`g") == named_removed_count
    assert notice.count("`t") == named_remaining_count
    assert "unseen" not in notice


def test_each_formatter_renders_only_its_own_type_of_change():
    restoration, described = ToolChange(restored=build_definitions(1)), ToolChange(described=build_definitions(1))
    assert notices.format_notice(described) == ""
    assert notices.format_dispatched_tools(restoration) == ""
    assert "`t0`" in notices.format_notice(restoration)
    assert '"name": "t0"' in notices.format_dispatched_tools(described)


def test_edited_skill_is_withdrawn_and_then_announced_again():
    messages = notices.format_skill_changes({"same": "S", "gone": "G", "edited": "Old"}, {"same": "S", "edited": "New"})
    assert [(text.split("'")[1], text.endswith("New")) for text in messages] == [
        ("gone", False),
        ("edited", False),
        ("edited", True),
    ]
