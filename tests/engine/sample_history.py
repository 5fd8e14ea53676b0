"""A three-turn conversation, and its expected messages and prompt items, for the tests of history edits."""

from dataclasses import replace

from engine.driver import NATIVE_CAPS, EngineDriver

from harness import Usage
from harness.engine.events import InstructionAdded
from harness.engine.state import DEFAULT_TEMPLATES
from harness.model.messages import Receipt

SUMMARY = f"{DEFAULT_TEMPLATES.summary_heading}\nIn short."
SYSTEM_MESSAGE_CAPS = replace(NATIVE_CAPS, system_messages=True)
TRUNCATED_RESULT = "a result t\n[The tool ran, but its result has 21 characters and was cut at 10.]"
TEXTS = ["One.", "1", "Two.", "", "a result that is long", "b done", "2", "Three.", "3"]
ITEMS = ["One.", "1", "Two.", "<a><b>", f"a={TRUNCATED_RESULT} | b=b done", "2", "Three.", "3"]


def build_uncached_receipt(tokens):
    return Receipt(Usage(tokens, 0, 0, 1))


def create_three_turn_driver():
    """Return a driver with three turns. The second has two tool calls, and the third has an instruction."""
    driver = EngineDriver(SYSTEM_MESSAGE_CAPS, max_result_chars=10)
    driver.run_exchange("One.", "1", receipt=build_uncached_receipt(100))
    driver.run_exchange("Two.", calls=["a", "b"], receipt=build_uncached_receipt(200))
    driver.finish_call("a", "a result that is long")
    driver.finish_call("b")
    driver.run_exchange(None, "2", receipt=build_uncached_receipt(300))
    driver.record_events(InstructionAdded("Be brief."))
    driver.run_exchange("Three.", "3", receipt=build_uncached_receipt(400))
    return driver


def list_instructions(request):
    return [text for item in request.items[::2] for text in item.instructions]
