import pytest

from harness.engine.engine import Engine
from harness.engine.events import (
    OfferAction,
    OfferChanged,
    ReplyReceived,
    RequestPlanned,
    ToolsDefined,
    UserMessageAdded,
)
from harness.model.messages import Call, Definition, Reply
from harness.model.settings import Settings
from harness.model.usage import RequestCost
from harness.planning.layout import PrefixLayout
from harness.planning.move import Move


@pytest.fixture
def engine():
    """An engine whose last reply called `a`."""
    engine = Engine.from_settings(Settings("any", "model", "direct"))
    for event in (
        ToolsDefined((Definition("a", "a"),)),
        OfferChanged(OfferAction.OFFER, ("a",)),
        UserMessageAdded(("Go.",)),
        RequestPlanned(Move("resend", declare=("a",)), 0, layout=PrefixLayout()),
        ReplyReceived(Reply(calls=(Call("1", "a"),)), RequestCost()),
    ):
        engine.record_event(event)
    return engine
