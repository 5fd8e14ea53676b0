"""A session disables the features that an endpoint rejects."""

import logging

import pytest
from support import (
    GEMINI,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    SONNET,
    every_adapter,
    get_last_body_text,
    get_last_prompt,
    get_rewrite_reasons,
    get_strategies_used,
)

from harness import EndpointMemory, RequestError
from harness.testing import Fault


def run_with_changes(session, stub_tools):
    session.run("One.")
    session.offer("b", stub_tools.new)
    session.retract("a")
    session.instruct("Be brief.")
    session.remind("Hurry.")
    session.run("Two.")
    session.effort = "low"
    session.retract("b")
    return session.run("Three.")


@pytest.mark.parametrize(
    ("model", "disabled_features"),
    [
        *(
            (OPUS, [name])
            for name in (
                "tool_changes",
                "inline_tools",
                "betas",
                "system_messages",
                "clear_at",
                "defer_loading",
                "diagnostics",
            )
        ),
        (SONNET, ["defer_loading"]),
        *((GPT, [name]) for name in ("tool_search", "configuration_update", "breakpoints", "diagnostics")),
        (GPT, ["tool_search", "allowed_tools"]),
        (GEMINI, ["system_input"]),
        (GEMINI, ["system_input", "tool_search"]),
    ],
)
def test_rejected_feature_is_disabled_once_per_endpoint(
    create_session, sim, stub_tools, caplog, model, disabled_features
):
    create_session.refusals_expected, sim.off = True, disabled_features
    with caplog.at_level(logging.WARNING, "harness"):
        memory = EndpointMemory()
        first = create_session(model, tools=[stub_tools.a, stub_tools.b], offered=["a"], memory=memory)
        run_with_changes(first, stub_tools)
        refused, logged = sum(exchange.refused for exchange in sim.exchanges), len(caplog.records)
        run_with_changes(
            create_session(model, tools=[stub_tools.a, stub_tools.b], offered=["a"], memory=memory), stub_tools
        )
    assert 0 < refused == logged == len(caplog.records) == sum(exchange.refused for exchange in sim.exchanges)
    assert "new" in get_last_prompt(sim).callable
    assert all(text in get_last_prompt(sim).text for text in ("One.", "Two.", "Three.", "Be brief."))
    assert "Not using" in first.explain()


def test_fallback_from_native_to_reveal_preserves_the_cache(create_session, sim, stub_tools):
    create_session.refusals_expected, sim.off = True, ["tool_changes"]
    session = create_session(OPUS, tools=[stub_tools.a, stub_tools.b], offered=["a"], system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    session.offer("b")
    session.run("Two.")
    assert get_strategies_used(session) == ["native", "reveal"]
    assert sim.exchanges[-1].usage.cache_read


def test_feature_rejected_in_mid_conversation_is_removed_from_the_history(create_session, sim, stub_tools):
    create_session.refusals_expected = True
    session = create_session(OPUS, tools=[stub_tools.a, stub_tools.b], offered=["a"])
    session.run("One.")
    session.offer("b")
    session.run("Two.")
    sim.off = ["betas"]
    session.run("Three.")
    assert get_rewrite_reasons(session) == ["native was dropped"]
    assert get_last_prompt(sim).callable == {"a", "b"}


def test_rejected_stale_reasoning_is_dropped_on_retry(create_session, sim, stub_tools):
    create_session.refusals_expected = True
    session = create_session(
        "claude-fable-5-2", tools=[stub_tools.a], strategy="resend", capabilities={"reasoning_survives": True}
    )
    session.run("One.")
    session.offer(stub_tools.b)
    session.run("Two.")
    assert [exchange.refused for exchange in sim.exchanges] == [False, True, False]


@every_adapter
def test_unrelated_400_error_is_raised_without_a_retry(create_session, sim, stub_tools, model):
    sim.script(Fault(400, "Your organisation cannot use this model."))
    with pytest.raises(RequestError, match="Your organisation"):
        create_session(model, tools=[stub_tools.a]).run("Go.")
    assert len(sim.exchanges) == 1


def test_unrecognised_host_gets_no_vendor_specific_features(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a, stub_tools.b], offered=["a"], platform=None)
    run_with_changes(session, stub_tools)
    assert not any(
        word in get_last_body_text(sim) for word in ("defer_loading", '"system"', "tool_addition", "diagnostics")
    )
    assert 'platform="direct"' in session.explain()
