"""Transient failures are retried at most `max_retries` times."""

import socket

import pytest
from support import GEMINI, GPT, collect_events, every_adapter, every_session_class

from harness import ProviderError, RateLimitError, ReplyError, Retry, Session, UnavailableError
from harness.testing import Call, Fault, Reply


@every_adapter
@pytest.mark.parametrize("status", [429, 500, 529])
def test_http_failures_are_retried_in_one_layer_and_counted_once(create_session, sim, model, status):
    session = create_session(model, max_retries=1)
    sim.script(Fault(status, retry_after=0.01), "Fine.", *[Fault(status, retry_after=0.01)] * 9)
    assert session.run("Go.").text == "Fine."
    with pytest.raises(RateLimitError if status == 429 else UnavailableError):
        session.run("Again.")
    assert len(sim.exchanges) == 4
    assert session.usage.output == sim.exchanges[1].usage.output


@every_adapter
@every_session_class
@pytest.mark.parametrize("fault", ["cut", "error_event", "malformed"])
def test_a_failed_stream_is_retried_and_its_cost_is_estimated(create_session, sim, stub_tools, model, kind, fault):
    session = create_session(model, kind, tools=[stub_tools.a], max_retries=1)
    sim.script(Fault(kind=fault), Reply("Calling it.", [Call("a")]), "Done.", *[Fault(kind=fault)] * 9)
    events = collect_events(session, "Go.")
    assert sum(isinstance(event, Retry) for event in events) == 1
    assert stub_tools.executed == ["a"]
    assert events[-1].text == "Done."
    failed_bill, *successful_bills = (entry.bill for entry in session.requests)
    assert failed_bill.estimated
    assert session.estimated
    assert [bill.usage.output for bill in successful_bills] == [exchange.usage.output for exchange in sim.exchanges[1:]]
    with pytest.raises(ReplyError):
        collect_events(session, "Again.")
    assert len(sim.exchanges) == 5


@every_adapter
@pytest.mark.parametrize("fault", ["malformed", "cut", "drop"])
def test_a_malformed_or_truncated_response_is_retried(create_session, sim, model, fault):
    sim.script(Fault(kind=fault), "Fine.")
    assert create_session(model).run("Go.").text == "Fine."
    assert len(sim.exchanges) == 2


@every_adapter
def test_an_empty_reply_is_billed_retried_and_never_stored(create_session, sim, model):
    session = create_session(model, max_retries=1)
    sim.script(Reply(), "Fine.", Reply(), Reply(), "Back.")
    assert session.run("Go.").text == "Fine."
    with pytest.raises(ReplyError, match="nothing"):
        session.run("Again.")
    assert session.run("And again.").text == "Back."
    assert session.usage.prompt == sum(exchange.prompt.tokens for exchange in sim.exchanges)


@pytest.mark.parametrize(
    ("model", "stop"), [(GPT, "failed"), (GPT, "cancelled"), (GEMINI, "failed"), (GEMINI, "cancelled")]
)
def test_a_response_with_a_failed_or_cancelled_status_is_retried(create_session, sim, model, stop):
    sim.script(Reply("Lost.", stop=stop), "Fine.")
    assert create_session(model).run("Go.").text == "Fine."


def test_geminis_unexpected_tool_call_error_is_retried(create_session, sim, stub_tools):
    sim.script(Fault(400, "Unexpected call.", "unexpected_tool_call"), "Fine.")
    assert create_session(GEMINI, tools=[stub_tools.a]).run("Go.").text == "Fine."


@every_adapter
def test_a_connection_failure_raises_unavailable_error(model):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
        with (
            Session(model, base_url=url, api_key="dummy", max_retries=0) as session,
            pytest.raises(UnavailableError, match="no response from 127"),
        ):
            session.run("Go.")


@every_adapter
def test_a_request_timeout_raises_unavailable_error(create_session, sim, model):
    sim.script(Fault(kind="hang", seconds=5))
    with pytest.raises(UnavailableError, match="Timeout"):
        create_session(model, timeout=0.1, max_retries=0).run("Go.")


@every_adapter
def test_a_long_retry_after_raises_rate_limit_error_without_retrying(create_session, sim, model):
    sim.script(Fault(429, retry_after=3600))
    with pytest.raises(RateLimitError) as raised:
        create_session(model).run("Go.")
    assert raised.value.retry_after == 3600
    assert len(sim.exchanges) == 1


@every_adapter
def test_all_failure_types_share_one_retry_counter(create_session, sim, model):
    sim.script(*[Fault(500, retry_after=0.01), Fault(kind="malformed")] * 6)
    with pytest.raises(ProviderError):
        create_session(model, max_retries=2).run("Go.")
    assert len(sim.exchanges) == 3
