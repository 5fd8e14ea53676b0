"""The classification of a system prompt's changes, and its split into stable and varying text."""

import random

import pytest

from harness.planning.system_prompt import build_outline, find_varying_text, select_rules, split_system_prompt

RULES = "".join(f"Follow rule {number} of the house style.\n" for number in range(40)) + "Be kind.\n"


def learn_layout(previous, current):
    return find_varying_text(build_outline([previous]), build_outline([current]))


@pytest.mark.parametrize(
    ("template", "values", "expected_text"),
    [
        ("Intro.\n\nIt is {}.\n\nOutro.", ("Mon 9:59 AM", "Tue 10:00 PM"), "It is Tue 10:00 PM."),
        ("Intro.\n\n## Mode\n\n{}\n\n## Style\nBe brief.", ("Plan.", "Build."), "## Mode\nBuild."),
        ("Intro.\n<memory>\nOld.\n\n{}\n</memory>", ("Tea.", "Coffee."), "<memory>\nCoffee.\n</memory>"),
        ("Intro.\r\n\r\nTools:\r\n- a{}\r\n\r\nOutro.", ("", "\r\n- b"), "Tools:\r\n- a\r\n- b"),
        ("Intro.{}", ("", "\n\nA new paragraph."), "A new paragraph."),
        ("Intro.\n\n```\n# a\n\n{}\n```\n\nOutro.", ("b", "c"), "```\n# a\n\nc\n```"),
        (RULES + "Mode: {}\nBe brief.", ("plan", "build"), "Mode: build"),
    ],
)
def test_varying_text_is_moved_with_its_heading(template, values, expected_text):
    previous, current = (template.format(value) for value in values)
    layout = learn_layout(previous, current)
    split = split_system_prompt([current], layout)
    assert split.stable == split_system_prompt([previous], layout).stable
    assert split.moved == expected_text


def test_only_numeric_lines_are_moved_with_lines_only():
    layout = learn_layout("Be brief.\nStep 1.\n\nPlan.", "Be brief.\nStep 2.\n\nBuild.")
    split = split_system_prompt(["Be brief.\nStep 3.\n\nBuild."], layout, lines_only=True)
    assert split.moved == "Step 3."
    assert split.stable == ("Be brief.\n\nBuild.",)


def test_a_layout_does_not_match_another_prompt():
    layout = learn_layout("Intro.\n\nStep 1.\n\nPlan.", "Intro.\n\nStep 2.\n\nBuild.")
    assert not select_rules(["Another application.\n\nVersion 2."], layout)


@pytest.mark.parametrize("lines_only", [False, True])
def test_every_line_is_in_exactly_one_part(lines_only):
    generator = random.Random(0)
    lines = ["", "", "# Title", "<a>", "</a>", "```", "Step 1.", "Step 2.", "Red.", "Green.", "- Item", "At 9:00."]
    for _ in range(300):
        previous, current = ("\n".join(generator.choices(lines, k=12)) for _ in range(2))
        split = split_system_prompt([current], learn_layout(previous, current), lines_only=lines_only)
        parts = "\n".join([*split.stable, split.moved])
        assert [parts.count(line) for line in lines[5:]] == [current.count(line) for line in lines[5:]]
