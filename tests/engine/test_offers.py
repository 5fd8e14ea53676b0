"""The offered set after each kind of event."""

import pytest

from harness.engine.events import (
    ConversationForked,
    OfferAction,
    OfferChanged,
    ToolsDefined,
    UnsupportedToolsChanged,
)
from harness.engine.offers import OfferState
from harness.model.messages import Definition


def build_change(action, names="", groups="", **fields):
    """Build an `OfferChanged`. Each character of `names` and `groups` is one name."""
    return OfferChanged(action, tuple(names), tuple(groups), **fields)


def build_definition(name, **fields):
    return ToolsDefined((Definition(name, name, **fields),))


def apply_events(*events):
    """Apply `events` to a state in which `a` and `b` are offered, `a` is in toolset `G`, and `d` is destructive."""
    offers = OfferState()
    tools = [
        build_definition("a", group="G"),
        build_definition("b"),
        build_definition("c"),
        build_definition("d", destructive=True),
    ]
    for event in (
        *tools,
        ToolsDefined((), {"G": "Steps.", "H": ""}),
        build_change(OfferAction.OFFER, "ab", "GH"),
        *events,
    ):
        assert offers.current is offers.current
        offers.apply_event(event)
    return offers


ENTER_PHASE, EXIT_PHASE = (
    build_change(OfferAction.ENTER_PHASE, "c", phase=0),
    build_change(OfferAction.EXIT_PHASE, phase=0),
)
NEW_MEMBER = build_definition("n", group="G")


@pytest.mark.parametrize(
    ("events", "expected_names"),
    [
        ([build_change(OfferAction.OFFER, "dc")], "abcd"),
        ([build_change(OfferAction.RETRACT, "a")], "b"),
        # Cooldowns, unreachable tools and unsupported tools
        ([build_change(OfferAction.START_COOLDOWN, "a", expires_at=9)], "b"),
        (
            [
                build_change(OfferAction.START_COOLDOWN, "ac", expires_at=9),
                build_change(OfferAction.END_COOLDOWN, "ac"),
            ],
            "ab",
        ),
        ([build_change(OfferAction.START_COOLDOWN, "a", expires_at=9), build_change(OfferAction.OFFER, "a")], "ab"),
        (
            [
                build_change(OfferAction.MARK_UNREACHABLE, "a"),
                build_change(OfferAction.MARK_UNREACHABLE, "b"),
                build_change(OfferAction.OFFER, "a"),
            ],
            "",
        ),
        ([build_change(OfferAction.MARK_UNREACHABLE, "ab"), build_change(OfferAction.MARK_REACHABLE, "a")], "a"),
        ([UnsupportedToolsChanged({"a": "unsupported"}), UnsupportedToolsChanged({"b": "unsupported"})], "a"),
        # Phases
        ([ENTER_PHASE], "c"),
        ([ENTER_PHASE, EXIT_PHASE], "ab"),
        ([ENTER_PHASE, build_change(OfferAction.OFFER, "d"), build_change(OfferAction.RETRACT, "a"), EXIT_PHASE], "bd"),
        ([ENTER_PHASE, build_change(OfferAction.ENTER_PHASE, "d", phase=1), EXIT_PHASE], "d"),
        (
            [
                ENTER_PHASE,
                build_change(OfferAction.ENTER_PHASE, "d", phase=1),
                build_change(OfferAction.EXIT_PHASE, phase=1),
            ],
            "c",
        ),
        ([build_change(OfferAction.ENTER_PHASE, "cd"), build_change(OfferAction.COLLAPSE_PHASES), EXIT_PHASE], "c"),
        (
            [
                build_change(OfferAction.OFFER, "d"),
                build_change(OfferAction.ENTER_PHASE, "a", phase=1),
                build_change(OfferAction.ENTER_PHASE, "cd"),
                build_change(OfferAction.COLLAPSE_PHASES),
            ],
            "cd",
        ),
        (
            [
                build_change(OfferAction.ENTER_PHASE, "d", phase=1),
                build_change(OfferAction.ENTER_PHASE, "cd"),
                build_change(OfferAction.COLLAPSE_PHASES),
            ],
            "c",
        ),
        ([build_change(OfferAction.PIN, "a"), build_change(OfferAction.PIN, "b"), ENTER_PHASE], "abc"),
        ([build_change(OfferAction.PIN, "c"), build_change(OfferAction.RETRACT, "c")], "ab"),
        # Toolsets
        ([NEW_MEMBER], "abn"),
        ([build_definition("n", group="other")], "ab"),
        ([build_definition("n", group="G", destructive=True)], "ab"),
        ([build_definition("c", group="G")], "ab"),
        ([build_change(OfferAction.RETRACT, "a", "G"), NEW_MEMBER], "b"),
        ([ENTER_PHASE, NEW_MEMBER], "c"),
        ([ENTER_PHASE, NEW_MEMBER, EXIT_PHASE], "abn"),
        ([ENTER_PHASE, build_definition("a", destructive=True), EXIT_PHASE], "b"),
        ([build_change(OfferAction.OFFER, "d"), build_definition("d", destructive=True)], "abd"),
        # Sub-agents
        ([ENTER_PHASE, ConversationForked(("b", "d"))], "bd"),
        ([ConversationForked(("a",), ("G",)), build_change(OfferAction.OFFER, "b"), NEW_MEMBER], "a"),
        ([build_change(OfferAction.REVOKE, "a"), build_change(OfferAction.OFFER, "a")], "b"),
        ([build_change(OfferAction.REVOKE, "a"), build_change(OfferAction.END_REVOCATION, "a")], "b"),
        (
            [
                build_change(OfferAction.REVOKE, "a"),
                build_change(OfferAction.END_REVOCATION, "a"),
                build_change(OfferAction.OFFER, "a"),
            ],
            "ab",
        ),
        ([build_change(OfferAction.REVOKE, "a", "G"), NEW_MEMBER], "b"),
        ([build_change(OfferAction.REVOKE, "a", expires_at=9), build_change(OfferAction.OFFER, "a")], "b"),
        ([build_change(OfferAction.REVOKE, "a", expires_at=9), build_change(OfferAction.END_REVOCATION, "a")], "ab"),
    ],
)
def test_the_offered_set_follows_each_event_sequence(events, expected_names):
    assert "".join(apply_events(*events).current) == expected_names


@pytest.mark.parametrize(
    ("action", "end_action"),
    [(OfferAction.START_COOLDOWN, OfferAction.END_COOLDOWN), (OfferAction.REVOKE, OfferAction.END_REVOCATION)],
)
@pytest.mark.parametrize("deadlines", [(0.5,), (0.25, 0.5), (0.5, 0.25)])
def test_the_latest_deadline_applies(action, end_action, deadlines):
    offers = apply_events(*(build_change(action, "a", expires_at=deadline) for deadline in deadlines))
    assert offers.list_expirations(0.49) == []
    assert offers.list_expirations(0.5) == [build_change(end_action, "a")]


@pytest.mark.parametrize("deadlines", [(0,), (0, 5), (5, 0)])
def test_a_permanent_revocation_never_expires(deadlines):
    assert (
        apply_events(
            *(build_change(OfferAction.REVOKE, "a", expires_at=deadline) for deadline in deadlines)
        ).list_expirations(10**9)
        == []
    )


def test_only_requested_tools_are_temporarily_unavailable():
    offers = apply_events(
        build_change(OfferAction.ENTER_PHASE, "bcd"),
        build_change(OfferAction.MARK_UNREACHABLE, "ab"),
        build_change(OfferAction.START_COOLDOWN, "c", expires_at=9),
    )
    assert offers.temporarily_unavailable == {"b", "c"}


@pytest.mark.parametrize(
    ("later_events", "retracted", "groups", "permanent_names"),
    [
        ([], "ab", "G", "a"),
        ([build_change(OfferAction.RETRACT, "c", permanent=True)], "abc", "G", "ac"),
        ([build_change(OfferAction.OFFER, "a", "G")], "b", "", ""),
        ([build_change(OfferAction.ENTER_PHASE, "a")], "ab", "G", ""),
    ],
)
def test_a_retraction_is_recorded_until_the_tool_is_offered_again(later_events, retracted, groups, permanent_names):
    offers = apply_events(
        build_change(OfferAction.RETRACT, "a", "G", permanent=True),
        build_change(OfferAction.RETRACT, "b"),
        *later_events,
    )
    assert offers.retracted == set(retracted)
    assert offers.retracted_groups == set(groups)
    assert offers.permanently_retracted == set(permanent_names)


@pytest.mark.parametrize(
    ("events", "is_active"),
    [
        ([], True),
        ([ENTER_PHASE], False),
        ([build_change(OfferAction.ENTER_PHASE, "", "G"), build_change(OfferAction.COLLAPSE_PHASES)], True),
        ([ConversationForked(())], False),
    ],
)
def test_skill_instructions_follow_the_innermost_phase(events, is_active):
    assert apply_events(*events).active_instructions == ({"G": "Steps."} if is_active else {})


def test_a_definition_updates_the_indexes_and_the_revision():
    offers = apply_events(
        build_definition("b", hosted={"kind": "search"}),
        build_definition("c", hosted={"kind": "search"}),
        NEW_MEMBER,
        ENTER_PHASE,
    )
    revision = offers.revision
    offers.apply_event(build_definition("c"))
    assert offers.hosted == {"b"}
    assert offers.list_group_tools("G") == ["a", "n"]
    assert offers.phase_count == 1
    assert offers.revision > revision


@pytest.mark.parametrize("action", [OfferAction.START_COOLDOWN, OfferAction.REVOKE])
def test_a_toolset_cooldown_covers_its_instructions_and_new_tools(action):
    offers = apply_events(build_change(action, "a", "G", expires_at=9), NEW_MEMBER)
    assert list(offers.current) == ["b"]
    assert offers.active_instructions == {}
    for event in offers.list_expirations(9):
        offers.apply_event(event)
    assert list(offers.current) == ["a", "b", "n"]
    assert offers.active_instructions == {"G": "Steps."}
