"""Recording, rolling back and replaying events."""

import pytest
from engine.driver import EngineDriver

from harness.engine import commands, message_conversion
from harness.engine.engine import Engine, InvalidEventError
from harness.engine.events import (
    CallStage,
    CallStageChanged,
    OfferAction,
    ToolsDefined,
)
from harness.engine.journal import checkpoints
from harness.model.messages import Call, Definition


def test_an_interrupted_event_is_rolled_back(engine):
    class InterruptingTuple(tuple):
        def __iter__(self):
            yield Definition("b", "b")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.record_event(ToolsDefined(InterruptingTuple()))
    assert list(engine.state.offers.known) == ["a"]
    assert engine.state.history.batch.open_calls == [Call("1", "a")]


def test_a_rewind_replays_on_a_state_restored_from_a_checkpoint():
    driver = EngineDriver()
    driver.run_exchange("One.", "1")
    commands.compact_history(driver.engine, "In short.")
    checkpoint_index = len(driver.engine.events) - 1
    driver.run_exchange("Two.", "2")
    driver.run_exchange("Three.", "3")
    commands.rewind_history(driver.engine, 5)
    restored_state = Engine(driver.engine.events[checkpoint_index:]).state
    assert [message.text for message in message_conversion.list_messages(restored_state)] == ["Two.", "2", "Three."]
    assert checkpoints.create_checkpoint(restored_state) == checkpoints.create_checkpoint(driver.state)


def test_truncate_events_rolls_back_the_state():
    driver = EngineDriver()
    count = len(driver.engine.events)
    driver.change_offers(OfferAction.OFFER, "c")
    driver.engine.truncate_events(count)
    assert len(driver.engine.events) == count
    assert list(driver.state.offers.current) == ["a", "b"]


def test_an_invalid_event_is_reported_with_its_index():
    events, invalid_event = EngineDriver().engine.events, CallStageChanged("1", CallStage.STARTED)
    for event_log, index in (([invalid_event], 0), ([*events, invalid_event], len(events))):
        with pytest.raises(InvalidEventError, match=f"at index {index} ") as raised:
            Engine(event_log)
        assert raised.value.index == index
