"""Calls the function that an application passed as `system=`."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness.model.content import replace_surrogates
from harness.model.errors import ConfigError
from harness.runtime.effects.effect_types import EffectGenerator, Invoke

SystemPrompt = str | Callable[[Any], str | Awaitable[str | None] | None] | None
"""A system prompt, or a function that takes the context value and returns one."""


@dataclass(frozen=True, repr=False)
class SystemFunction:
    """A system prompt `function`, and the `context` value that it receives."""

    function: Callable[[Any], object]
    context: Any

    def compute_prompt(self) -> EffectGenerator[str]:
        """Call the function, and return its result. Raise `ConfigError` unless that is a string or None."""
        text = yield Invoke(partial(self.function, self.context))
        if not isinstance(text, str | None):
            raise ConfigError(f"The system= function must return a string or None, not {type(text).__name__}.")
        return replace_surrogates(text) if text and text.strip() else ""


def create_system_function(system: object, context: Any) -> SystemFunction | None:
    """Return a `SystemFunction` if `system` is callable. Raise `ConfigError` unless it accepts one argument."""
    if not callable(system):
        return None
    try:
        inspect.signature(system).bind(context)
    except TypeError:
        raise ConfigError("The system= function must take one argument, the context value.") from None
    except ValueError:
        pass  # Some built-in callables have no signature.
    return SystemFunction(system, context)
