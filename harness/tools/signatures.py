"""Inspects the parameters of any callable: a function, a method, a partial, a class or an object with `__call__`."""

import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from harness.tools.context import Context

Parameter = inspect.Parameter
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class HandlerSignature:
    """The parameters of a tool's handler.

    Attributes:
        parameter_names: The named parameters, including keywords that partials bind.
        context_names: The parameters that are annotated `Context`.
        defaults: The parameters' default values by name.
        has_var_keyword: Whether the handler accepts `**keywords`.
    """

    parameter_names: frozenset[str]
    context_names: tuple[str, ...]
    defaults: Mapping[str, Any]
    has_var_keyword: bool

    @classmethod
    def from_handler(cls, handler: Callable[..., Any] | None) -> "HandlerSignature":
        """Inspect `handler`. None is treated as a handler that accepts any keyword."""
        if handler is None:
            return cls(frozenset(), (), {}, has_var_keyword=True)
        bound = get_bound_keywords(handler)
        try:
            parameters = inspect.signature(handler).parameters.values()
        except ValueError:  # Some built-in functions have no inspectable signature.
            return cls(frozenset(bound), (), bound, has_var_keyword=False)

        named = [parameter for parameter in parameters if parameter.kind not in VARIADIC]
        return cls(
            parameter_names=frozenset(bound).union(parameter.name for parameter in named),
            context_names=tuple(parameter.name for parameter in named if is_annotated(parameter, Context, handler)),
            defaults={
                parameter.name: parameter.default for parameter in named if parameter.default is not Parameter.empty
            },
            has_var_keyword=any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters),
        )


def accepts_arguments(function: Callable[..., Any], count: int) -> bool:
    """Return False if the signature of `function` rejects a call with `count` positional arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-in callables have no signature.
    return True


def unwrap_layers(function: Callable[..., Any]) -> list[Any]:
    """Return `function` and each callable that it wraps through partials and decorators, outermost first."""
    layers: list[Any] = [function]
    while True:
        outer = layers[-1]
        inner = outer.func if isinstance(outer, functools.partial) else getattr(outer, "__wrapped__", None)
        if inner is None or any(inner is layer for layer in layers):
            return layers
        layers.append(inner)


def get_bound_keywords(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the keyword arguments that the partials in `function` bind."""
    bound: dict[str, Any] = {}
    for layer in reversed(unwrap_layers(function)):
        if isinstance(layer, functools.partial):
            bound.update(layer.keywords)
    return bound


def is_async(function: Callable[..., Any]) -> bool:
    """Return whether `function` is a coroutine function, so that calling it cannot block."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def get_underlying_function(function: Callable[..., Any]) -> Any:
    """Return the innermost function of `function`, which has its annotations."""
    inner = unwrap_layers(function)[-1]
    if inspect.isclass(inner):
        return inspect.unwrap(inner.__init__)
    if inspect.isroutine(inner):
        return inner
    return inspect.unwrap(inner.__call__)


def resolve_annotation(annotation: Any, function: Callable[..., Any], scope: Mapping[str, Any] | None = None) -> Any:
    """Evaluate the forward references in `annotation`. Raise `NameError` for an undefined name.

    Names are looked up in `scope`, the locals where `function` was defined, and then in its globals.
    """
    body = get_underlying_function(function)
    module = sys.modules.get(getattr(body, "__module__", ""))
    global_names = getattr(body, "__globals__", None) or getattr(module, "__dict__", {})
    stub = types.SimpleNamespace(__annotations__={"value": annotation})
    return typing.get_type_hints(stub, global_names, dict(scope or {}), include_extras=True)["value"]


def is_annotated(parameter: Parameter, expected_type: type, function: Callable[..., Any]) -> bool:
    """Return whether `parameter` has the type `expected_type`, including its subscripted and optional forms."""
    annotation = parameter.annotation
    if annotation is Parameter.empty:
        return False
    try:
        return _is_type(resolve_annotation(annotation, function), expected_type)
    except (NameError, AttributeError, SyntaxError, TypeError):
        # The annotation uses a name that is imported only under TYPE_CHECKING, so match its source text.
        pattern = rf"['\"]?(Optional\[)?(harness\.)?{expected_type.__name__}\b"
        return isinstance(annotation, str) and re.match(pattern, annotation) is not None


def _is_type(annotation: Any, expected_type: type) -> bool:
    annotation = getattr(annotation, "__value__", annotation)  # Unwrap a `type` statement's alias.
    origin = typing.get_origin(annotation)
    if origin in (Annotated, typing.Union, types.UnionType):
        return any(_is_type(member, expected_type) for member in typing.get_args(annotation))
    return annotation is expected_type or origin is expected_type
