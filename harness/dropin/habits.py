"""What the drop-in has learned about how a client changes its requests. It consists of hashes and counters."""

from typing import NamedTuple

import msgspec

from harness.dropin.caching import hash_json
from harness.dropin.state import ClientHabits, OptimizerState, TransientTail
from harness.planning.system_prompt import SystemLayout, select_rules, split_system_prompt

MAX_SHARED_HABITS = 32
_SIZE_TOLERANCE_CHARACTERS = 200


class SharedLayout(NamedTuple):
    """A layout that one conversation learned, and the number of characters that it moved there."""

    layout: SystemLayout
    moved_length: int


class ScopeHabits(msgspec.Struct):
    """The habits that new conversations inherit under one API key, host and model. Both fields are oldest first."""

    layouts: list[SharedLayout] = []
    transient_tails: dict[str, dict[str, TransientTail]] = {}
    """The value of `ClientHabits.transient_tails` for each application."""


class SharedHabits:
    """Reads and updates the `ScopeHabits` of `scope`. Concurrent updates can overwrite each other."""

    def __init__(self, state: OptimizerState, scope: str) -> None:
        self._state = state
        self._key = hash_json([scope, "habits"])

    def find_layout(self, texts: tuple[str, ...]) -> SystemLayout:
        """Return the latest layout that matches the system prompt `texts` and selects text of a similar size."""
        for layout, moved_length in reversed(self._load_habits().layouts if texts else ()):
            if select_rules(texts, layout) != layout:
                continue
            if len(split_system_prompt(texts, layout).moved) <= 2 * moved_length + _SIZE_TOLERANCE_CHARACTERS:
                return layout
        return SystemLayout()

    def find_transient_tails(self, application: str) -> dict[str, TransientTail]:
        """Return the transient tails that were last seen in a conversation of `application`."""
        return self._load_habits().transient_tails.get(application, {})

    def update_habits(
        self, application: str, before: ClientHabits, after: ClientHabits, texts: tuple[str, ...]
    ) -> None:
        """Share the difference between `before` and `after`, the habits around a request with the system `texts`."""
        has_new_tails = before.transient_tails != after.transient_tails and any(
            map(any, [*before.transient_tails.values(), *after.transient_tails.values()])
        )
        if before.layout == after.layout and not has_new_tails:
            return
        habits = self._load_habits()
        layouts, tails = habits.layouts, habits.transient_tails
        if before.layout != after.layout:
            layout = select_rules(texts, after.layout)
            layouts = [shared for shared in layouts if shared.layout not in (before.layout, layout)]
            if layout and ("", "") not in layout.regions:  # A region without anchors would match every application.
                layouts.append(SharedLayout(layout, len(split_system_prompt(texts, layout).moved)))
        if has_new_tails:
            tails.pop(application, None)
            tails[application] = after.transient_tails
        self._state.put_record(
            self._key, ScopeHabits(layouts[-MAX_SHARED_HABITS:], dict(list(tails.items())[-MAX_SHARED_HABITS:]))
        )

    def _load_habits(self) -> ScopeHabits:
        return self._state.get_records([self._key], ScopeHabits).get(self._key) or ScopeHabits()
