"""Predicates that decide from a call's arguments whether the call requires approval."""

import copy
import inspect
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

from harness.model.content import JSON
from harness.model.errors import ConfigError, format_choice_hint, suggest_closest
from harness.model.messages import Call
from harness.tools import signatures
from harness.tools.signatures import Parameter

log = logging.getLogger("harness")
Approval = bool | Callable[..., object]
_NAMES_FOR_ALL_ARGUMENTS = ("args", "arguments", "kwargs", "params")


@dataclass(frozen=True)
class ApprovalRule:
    """The predicate passed as `approval=`. `input_kind` is what it receives: named arguments, a dict or the `Call`."""

    function: Callable[..., object]
    input_kind: Literal["names", "dict", "call"]
    parameters: tuple[Parameter, ...]

    @classmethod
    def from_function(cls, function: object, tool_name: str, argument_names: Collection[str]) -> "ApprovalRule":
        """Infer `input_kind` from the signature of `function`. Raise `ConfigError` if it does not match the tool."""
        subject = f"approval= of {tool_name!r}"
        if not callable(function):
            raise ConfigError(
                f"{subject} must be True, False or a function of its arguments, not {type(function).__name__}."
            )
        if signatures.is_async(function):
            raise ConfigError(f"{subject} cannot be async. Use the session's approve= callback to await a decision.")

        bound = signatures.get_bound_keywords(function)
        parameters = tuple(
            parameter for parameter in inspect.signature(function).parameters.values() if parameter.name not in bound
        )
        required = [
            parameter
            for parameter in parameters
            if parameter.default is parameter.empty and parameter.kind not in signatures.VARIADIC
        ]
        if len(required) == 1 and signatures.is_annotated(required[0], Call, function):
            return cls(function, "call", tuple(required))
        unknown_names = [parameter.name for parameter in required if parameter.name not in argument_names]
        if not unknown_names:
            return cls(function, "names", parameters)

        unknown_name = unknown_names[0]
        if len(required) == 1:
            if unknown_name == "call":
                return cls(function, "call", tuple(required))
            # A misspelled name must not receive the dict: `lambda pth: pth == "/"` would never require approval.
            if unknown_name in _NAMES_FOR_ALL_ARGUMENTS or not suggest_closest(unknown_name, argument_names):
                return cls(function, "dict", tuple(required))
        hint = format_choice_hint(unknown_name, argument_names)
        raise ConfigError(f"{subject} takes {unknown_name!r}, which is not an argument of the tool. {hint}")

    def requires_approval(self, call: Call, defaults: JSON) -> bool:
        """Evaluate the predicate on `call` with `defaults` filled in. Any outcome but False requires approval."""
        try:
            arguments = copy.deepcopy({**defaults, **call.arguments})
            return self._call_function(replace(call, arguments=arguments)) is not False
        except Exception:
            log.warning("The approval predicate of %r raised, so the call requires approval.", call.name, exc_info=True)
            return True

    def _call_function(self, call: Call) -> object:
        values: dict[str, Any]
        if self.input_kind == "call":
            values = {self.parameters[0].name: call}
        elif self.input_kind == "dict":
            values = {self.parameters[0].name: call.arguments}
        elif any(parameter.kind is Parameter.VAR_KEYWORD for parameter in self.parameters):
            bound = signatures.get_bound_keywords(self.function)
            values = {name: value for name, value in call.arguments.items() if name not in bound}
        else:
            values = {
                parameter.name: call.arguments[parameter.name]
                for parameter in self.parameters
                if parameter.name in call.arguments
            }
        positional = [
            values.pop(parameter.name) for parameter in self.parameters if parameter.kind is Parameter.POSITIONAL_ONLY
        ]
        return self.function(*positional, **values)
