"""The built-in model table."""

import re

import pytest
from support import DATA_DIRECTORY, OPUS, ROOT, get_last_prompt, get_strategies_used, needs_data

from harness import Conversation, Session
from harness.planning.models.table import ModelTable
from harness.plugin import Capabilities


@pytest.mark.parametrize(
    ("model", "expected_strategy"),
    [
        ("claude-haiku-4-5-20251001", "reveal"),
        ("claude-haiku-4-5@20251001", "reveal"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "reveal"),
        ("anthropic:anthropic.claude-opus-4-6-v1", "reveal"),
        ("global.anthropic.claude-opus-5-6", "native"),
        ("gpt-5.4-2026-03-05", "native"),
        ("models/gemini-helium", "native"),
        ("openai-chat:llama3:8b", "notice"),
        ("claude-opus-5-9", "resend"),
        ("gpt-9", "resend"),
    ],
)
def test_model_id_variants_resolve_to_their_entry(model, expected_strategy):
    assert Conversation(model).strategies[0] == expected_strategy


@pytest.mark.parametrize("model", ["claude-future-9", "gpt-9", "gemini-9-ultra"])
def test_unknown_model_uses_resend(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b])
    session.run("One.")
    session.retract("a")
    session.run("Two.")
    assert get_strategies_used(session) == ["resend"] * 2
    assert get_last_prompt(sim).visible == {"b"}
    assert session.cost is None


@pytest.mark.parametrize(("provider", "model"), ModelTable().list_models())
def test_every_listed_model_accepts_its_capabilities(create_session, sim, stub_tools, provider, model):
    session = create_session(
        f"{provider}:{model}",
        tools=[stub_tools.a, stub_tools.b],
        offered=["a"],
        effort=None if provider != "openai-chat" else "none",
    )
    session.run("One.")
    session.offer("b")
    session.retract("a")
    session.remind("Hurry.")
    session.run("Two.")
    assert "b" in get_last_prompt(sim).callable
    assert session.cost > 0


@needs_data
def test_table_covers_the_vendor_sheets():
    listed = {model for _, model in ModelTable().list_models()}
    for sheet, pattern in [
        ("anthropic", r"\| ((?:opus|sonnet|fable|haiku)-[\d-]*\d)"),
        ("openai", r"\| (gpt-[\w.-]+)"),
        ("gemini", r"\| (gemini-[\w.-]+)"),
    ]:
        names = re.findall(f"^{pattern}", (DATA_DIRECTORY.parent / "vendors" / f"{sheet}.md").read_text(), re.MULTILINE)
        assert len(names) > 10
        assert {f"claude-{name}" if sheet == "anthropic" else name for name in names} <= listed


@pytest.mark.parametrize(
    ("url", "platform"),
    [
        (None, "direct"),
        ("https://api.anthropic.com/", "direct"),
        ("https://x.services.ai.azure.com/anthropic", "foundry"),
        ("https://notapi.anthropic.com.example", "gateway"),
    ],
)
def test_platform_is_detected_from_the_host(url, platform):
    assert f"{platform})" in Session(OPUS, base_url=url).explain()  # Nothing is sent.


def test_every_built_in_rule_has_evidence_and_a_date():
    assert all(rule.date and "evidence" in rule.capabilities for rule in ModelTable().rules)


def test_every_capability_is_documented():
    page = (ROOT / "docs/reference/models.md").read_text()
    assert [key for key in vars(Capabilities()) if f"`{key}`" not in page] == []
