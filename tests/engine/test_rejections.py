"""Replacing the pending input that a vendor rejected."""

import pytest
from engine.driver import NOTICE_CAPS, EngineDriver, format_items
from support import PNG

from harness.engine import failure_processing
from harness.engine.events import PrefixInvalidated
from harness.engine.state import DEFAULT_TEMPLATES
from harness.model.errors import ContextWindowError, MediaError, RefusalError, UnavailableError

PLACEHOLDER = DEFAULT_TEMPLATES.omitted_content


@pytest.mark.parametrize(
    ("errors", "result", "user_messages", "expected_parts"),
    [
        ([UnavailableError], ["r"], [["x"], ["y"]], (("r",), ("x", "y"))),
        ([MediaError], ["r"], [["x"]], (("r",), ("x",))),
        ([MediaError], ["r"], [["x", PNG], ["y"]], (("r",), ("y",))),
        ([MediaError], ["r", PNG], [["x"], [PNG]], (("r", PLACEHOLDER), ("x",))),
        ([ContextWindowError], ["r"], [["x"], ["long"], ["y"]], (("r",), ("x", "y"))),
        ([ContextWindowError], ["r"], [["long"], ["x", PNG]], (("r",), ("long",))),
        ([ContextWindowError], ["r"], [], (("r",), ())),
        ([RefusalError], ["r"], [], ((PLACEHOLDER,), ())),
        ([RefusalError], ["r"], [["x"], ["y"]], (("r",), ("x",))),
        ([RefusalError] * 2, ["r"], [["x"], ["y"]], (("r",), ())),
        ([RefusalError] * 3, ["r"], [["x"], ["y"]], ((PLACEHOLDER,), ())),
    ],
)
def test_a_new_prompt_replaces_only_the_rejected_input(errors, result, user_messages, expected_parts):
    driver = EngineDriver(NOTICE_CAPS)
    driver.run_exchange("Go.", calls=["a"])
    driver.finish_call("a", *result)
    for parts in user_messages:
        driver.add_prompt(*parts)
    for error in errors:
        driver.plan_request()
        failure_processing.process_failure(driver.engine, error("No."), now=0)
        driver.add_prompt("New.")
    driver.add_prompt("Newer.")
    input = driver.plan_request().items[-1]
    assert input.results[0].content == expected_parts[0]
    assert input.content == (*expected_parts[1], "New.", "Newer.")


def test_a_reply_clears_the_rejection():
    driver = EngineDriver()
    driver.plan_request("One.")
    failure_processing.process_failure(driver.engine, RefusalError("No."), now=0)
    driver.run_exchange(None, "1")
    driver.add_prompt("Two.")
    driver.plan_request("Three.")
    failure_processing.process_failure(driver.engine, RefusalError("No."), now=0)
    driver.add_prompt("Four.")
    assert driver.list_message_texts() == ["One.", "1", "Two.", "Four."]


def test_prefix_invalidation_clears_the_rejection():
    driver = EngineDriver()
    driver.plan_request("One.")
    failure_processing.process_failure(driver.engine, RefusalError("No."), now=0)
    driver.record_events(PrefixInvalidated("a test"))
    assert format_items(driver.plan_request("Two.")) == ["One. | Two."]


def test_rejected_input_is_still_replaced_after_a_failed_retry():
    driver = EngineDriver()
    driver.add_prompt("Refused.")
    for error in (RefusalError, UnavailableError):
        driver.plan_request()
        failure_processing.process_failure(driver.engine, error("No."), now=0)
    assert format_items(driver.plan_request("New.")) == ["New."]
