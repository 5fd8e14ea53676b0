"""The position of injected text, by capabilities and type of input."""

import pytest

from harness.model.messages import Call, Input, ToolResult
from harness.planning import notices
from harness.planning.injected_text import InjectedText, TextPlacement
from harness.planning.models.capabilities import Capabilities

RESULTS = (ToolResult(Call("1", "a"), ("first",)), ToolResult(Call("2", "a"), ("second",)))
FIRST_TURN, LATER_TURN = Input(content=("Go.",)), Input(content=("Go.",), position=1)
MID_LOOP, MID_LOOP_WITH_MESSAGE = Input(RESULTS, position=1), Input(RESULTS, ("Go.",), position=1)
INJECTED_TEXT = InjectedText(instructions=("I",), reminders=("R",), skill_instructions=("G",), notice="N")
INSTRUCTIONS = ("I", "G", "For this turn only: R")
LABELLED_TEXT = (*(f"{notices.INSTRUCTION_LABEL} {text}" for text in INSTRUCTIONS), "N")
SYSTEM = {"system_messages": True}
BETWEEN_TURNS = {"system_messages": True, "mid_loop": False}


@pytest.mark.parametrize(
    ("caps", "input", "placement"),
    [
        ({}, LATER_TURN, TextPlacement(before_content=LABELLED_TEXT)),
        ({}, MID_LOOP, TextPlacement(before_content=LABELLED_TEXT)),
        ({"turn_scoped": True, "notes": "system"}, LATER_TURN, TextPlacement(before_content=LABELLED_TEXT)),
        ({"notes": "result"}, MID_LOOP, TextPlacement(in_result=LABELLED_TEXT)),
        ({"notes": "result"}, MID_LOOP_WITH_MESSAGE, TextPlacement(before_content=LABELLED_TEXT)),
        (SYSTEM, FIRST_TURN, TextPlacement(INSTRUCTIONS, before_content=("N",))),
        ({**SYSTEM, "notes": "system"}, MID_LOOP, TextPlacement((*INSTRUCTIONS, "N"))),
        ({**SYSTEM, "turn_scoped": True}, LATER_TURN, TextPlacement(("I", "G"), ("R",), ("N",))),
        (BETWEEN_TURNS, FIRST_TURN, TextPlacement(before_content=LABELLED_TEXT)),
        (BETWEEN_TURNS, LATER_TURN, TextPlacement(INSTRUCTIONS, before_content=("N",))),
        (BETWEEN_TURNS, MID_LOOP_WITH_MESSAGE, TextPlacement(before_content=LABELLED_TEXT)),
    ],
)
def test_injected_text_uses_the_best_supported_position(caps, input, placement):
    assert notices.place_injected_text(INJECTED_TEXT, input, Capabilities(**caps)) == placement


def test_untrusted_text_is_never_placed_in_a_system_message_or_a_tool_result():
    caps = Capabilities(system_messages=True, notes="system")
    assert notices.place_injected_text(InjectedText(untrusted_text="D"), MID_LOOP, caps) == TextPlacement(
        after_content=("D",)
    )


def test_placement_surrounds_the_content_and_extends_the_last_result():
    input = TextPlacement(("S",), ("R",), ("B",), ("A",), ("N",)).apply_to_input(MID_LOOP_WITH_MESSAGE)
    assert input.instructions == ("S",)
    assert input.reminders == ("R",)
    assert input.content == ("B", "Go.", "A")
    assert [(result.call.id, *result.content) for result in input.results] == [("1", "first"), ("2", "second", "N")]
