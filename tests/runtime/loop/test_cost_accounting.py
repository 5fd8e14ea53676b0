"""Every billed request is counted once, in its session and in its own run."""

import contextlib

import pytest
from raw_server import RawResponse, RawServer
from support import CHAT, GPT, LONG_SYSTEM_PROMPT, OPUS, every_adapter

from harness import BudgetError, Conversation, ProviderError, RefusalError, Session, TextDelta, UnavailableError, Usage
from harness.testing import Call, Fault


def dump_during_request(sim, session):
    """Return the journal that a process would leave if it were killed during the next request."""
    dumps = []
    sim.script(lambda prompt: dumps.append(session.dumps()) or "Done.")
    session.run(LONG_SYSTEM_PROMPT)
    return dumps[0]


def test_a_run_reports_its_own_usage(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a], system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    sim.script(Call("a"))
    result = session.run("Two.")
    assert result.usage == sum((entry.bill.usage for entry in session.requests[1:]), Usage())


def test_a_run_has_its_own_cost_after_an_unpriced_model(create_session, sim):
    session = create_session(CHAT)
    session.run("Hello.")
    session.switch(OPUS, **sim.connection)
    result = session.run("Continue.")
    assert session.cost is None
    assert result.cost == session.requests[-1].bill.cost > 0
    assert result.usage == session.requests[-1].bill.usage


def test_a_request_in_flight_is_estimated_on_resume(create_session, sim):
    original = create_session(OPUS)
    with Session.loads(dump_during_request(sim, original), **sim.connection) as resumed:
        assert resumed.estimated
        assert float(resumed.cost) == pytest.approx(float(original.cost), rel=0.5)


def test_a_request_in_flight_is_charged_once_across_resumes(create_session, sim):
    with Session.loads(dump_during_request(sim, create_session(OPUS)), **sim.connection) as first:
        text = first.dumps()
    with Session.loads(text, **sim.connection) as second:
        assert len(second.requests) == 1


def test_a_request_in_flight_has_the_price_of_the_model_that_received_it(create_session, sim):
    text = dump_during_request(sim, create_session(OPUS))
    with Session.loads(text, **sim.connection) as same, Session.loads(text, model=CHAT, **sim.connection) as other:
        assert other.cost == same.cost > 0


@pytest.mark.parametrize("outcome", ["Done.", Fault(503)])
def test_a_finished_request_is_not_estimated_on_resume(create_session, sim, outcome):
    create_session.refusals_expected = True
    session = create_session(OPUS, max_retries=0)
    sim.script(outcome)
    with contextlib.suppress(ProviderError):
        session.run("Hello.")
    with Session.loads(session.dumps(), **sim.connection) as resumed:
        assert not resumed.estimated


def test_an_unsent_request_is_not_estimated_on_resume(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.read])
    with contextlib.closing(iter(session.stream("Hello."))) as stream:
        next(stream)  # `ToolsChanged`, which precedes the request.
    assert not sim.exchanges
    with Session.loads(session.dumps(), **sim.connection) as resumed:
        assert resumed.cost == 0
        assert not resumed.requests


def test_a_conversation_that_awaits_its_response_is_not_charged_on_load():
    conversation = Conversation(OPUS)
    conversation.user("Hello.")
    conversation.request()
    assert Conversation.loads(conversation.dumps()).cost == 0


def test_a_stream_that_ends_in_an_overload_is_estimated():
    chunks = [
        'data: {"choices": [{"delta": {"content": "Once"}}]}\n\n',
        'data: {"error": {"code": "overloaded_error"}}\n\n',
    ]
    with RawServer() as server, Session(CHAT, base_url=server.url, max_retries=0) as session:
        server.response = RawResponse(200, lambda: chunks)
        with pytest.raises(UnavailableError):
            list(session.stream("Hello."))
        assert session.estimated


@pytest.mark.parametrize(
    ("model", "body"),
    [
        (
            GPT,
            {
                "status": "failed",
                "error": {"code": "content_filter"},
                "usage": {"input_tokens": 70, "output_tokens": 5},
            },
        ),
        (
            CHAT,
            {"choices": [{"finish_reason": "content_filter"}], "usage": {"prompt_tokens": 70, "completion_tokens": 5}},
        ),
    ],
)
def test_the_usage_of_a_filtered_reply_is_recorded(model, body):
    with RawServer() as server, Session(model, base_url=server.url, api_key="dummy") as session:
        server.response = RawResponse(200, body)
        with pytest.raises(RefusalError):
            session.run("Hello.")
        assert session.usage.prompt == 70
        assert not session.estimated


@pytest.mark.parametrize("model", [OPUS, GPT])
def test_a_cache_miss_costs_less_than_its_request(create_session, sim, model):
    sim.ignore = ["cache"]
    session = create_session(model, system=LONG_SYSTEM_PROMPT, platform="direct")
    session.run("Hello.")
    session.run("Continue.")
    bill = session.requests[-1].bill
    assert 0 < bill.miss_cost < bill.cost


@every_adapter
def test_the_cost_of_an_abandoned_stream_is_estimated(create_session, sim, model):
    price = {"input": 5, "output": 25, "cache_read": 0.5, "cache_write": 6.25}
    session = create_session(model, system=LONG_SYSTEM_PROMPT, capabilities={"price": price})
    for _ in range(5):
        for event in session.stream("Go."):
            if isinstance(event, TextDelta):
                break
    billed_tokens = sum(exchange.prompt.tokens for exchange in sim.exchanges)
    assert billed_tokens / 2 < session.usage.prompt < billed_tokens * 2
    assert session.estimated
    assert "Counted at an estimate: 5" in session.explain()
    session.budget = session.cost
    with pytest.raises(BudgetError):
        session.run()
