"""Calls the plugin hooks around requests and tool calls. `providers/hookspecs.py` specifies them."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from harness.providers.plugin_registry import PluginRegistry
from harness.runtime.effects.effect_types import EffectGenerator, Invoke, return_unchanged

HookName = Literal["harness_before_request", "harness_edit_request", "harness_before_call", "harness_after_call"]
SessionReference = Callable[[], Any]
"""A weak reference to the `Session`, `AsyncSession` or `Conversation` that the application holds."""


class HookDispatcher:
    """Calls hooks on behalf of one session, which each hook receives as its `session` argument."""

    def __init__(self, plugins: PluginRegistry, get_session: SessionReference) -> None:
        self._plugins = plugins
        self._get_session = get_session

    def has_hook(self, name: HookName) -> bool:
        """Return whether any plugin implements the hook `name`."""
        return name in self._plugins.implemented_hooks

    def call_hook(self, name: HookName, **arguments: object) -> EffectGenerator[None]:
        """Call the hook `name` through pluggy, then await its async implementations in pluggy's order."""
        if not self.has_hook(name):
            return
        results = getattr(self._plugins.hook, name)(session=self._get_session(), **arguments)
        awaitables = [result for result in results if inspect.isawaitable(result)]
        try:
            for awaitable in awaitables:
                yield Invoke(partial(return_unchanged, awaitable), is_blocking=False)
        except BaseException:
            for awaitable in awaitables:
                if inspect.iscoroutine(awaitable) and inspect.getcoroutinestate(awaitable) == inspect.CORO_CREATED:
                    awaitable.close()
            raise
