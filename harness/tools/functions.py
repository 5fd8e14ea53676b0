"""Derives a tool's name, description, JSON Schema and handler from a Python callable."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Any, cast

from harness.model.content import JSON
from harness.model.errors import ConfigError, SchemaError
from harness.model.schemas import nodes
from harness.tools import docstrings, signatures
from harness.tools.context import Context
from harness.tools.conversion import Converter, build_converter
from harness.tools.signatures import Parameter

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@dataclass(frozen=True)
class FunctionSpec:
    """The `Tool` constructor arguments that are derived from a callable."""

    name: str
    description: str
    parameters: JSON
    handler: Callable[..., Any]


def inspect_function(function: Callable[..., Any]) -> FunctionSpec:
    """Return the spec of `function`. Its handler converts JSON arguments to the annotated types before the call."""
    from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

    if not callable(function):
        raise ConfigError(f"A tool must be a function, a Tool or a Toolset, not {type(function).__name__}.")
    name = _get_name(function)
    try:
        if _is_model_class(function):
            adapter: TypeAdapter[Any] = TypeAdapter(cast(type, function))
            schema = adapter.json_schema()
            handler = _build_constructor(function, build_converter(adapter, schema))
        else:
            signature = _resolve_signature(function, name)
            adapter = _build_type_adapter(signature)
            schema = adapter.json_schema()
            handler = _build_handler(function, signature, build_converter(adapter, schema))
    except (PydanticUserError, PydanticUndefinedAnnotation, NameError) as error:
        cause = str(error).split(". ")[0].splitlines()[0]
        raise SchemaError(
            f"Cannot generate a JSON Schema from the annotations of {name!r}: {cause}. "
            "Use plain types or pydantic models, imported at run time."
        ) from None

    for node in nodes(schema):
        node.pop("title", None)
    schema.pop("description", None)
    if signatures.get_bound_keywords(function):
        schema["additionalProperties"] = False
    if _is_model_class(function) and "properties" in schema:
        schema.setdefault("additionalProperties", False)

    properties = schema.get("properties", {})
    docstring = docstrings.parse_docstring(
        _get_docstring(function), {*properties, *signatures.HandlerSignature.from_handler(function).parameter_names}
    )
    for argument, description in docstring.arguments.items():
        if description and argument in properties:
            properties[argument].setdefault("description", description)
    return FunctionSpec(name, docstring.description, schema, handler)


def _is_model_class(function: Callable[..., Any]) -> bool:
    """Return whether `function` is a pydantic model or a dataclass, whose fields are then the arguments."""
    from pydantic import BaseModel

    return inspect.isclass(function) and (issubclass(function, BaseModel) or is_dataclass(function))


def _build_constructor(model_class: Callable[..., Any], convert_arguments: Converter) -> Callable[..., Any]:
    def construct_instance(**fields: Any) -> Any:
        return convert_arguments(fields)

    cast(Any, construct_instance).raw_function = model_class
    return construct_instance


def _get_name(function: Callable[..., Any]) -> str:
    layers = signatures.unwrap_layers(function)
    for layer in layers:
        # Skip a decorator around an unnamed callable, such as a partial: it keeps a generic name like "wrapper".
        if hasattr(getattr(layer, "__wrapped__", layer), "__name__") and hasattr(layer, "__name__"):
            return str(layer.__name__)
    return type(layers[-1]).__name__


def _get_docstring(function: Callable[..., Any]) -> str:
    for layer in signatures.unwrap_layers(function):
        if inspect.isroutine(layer):
            text = inspect.getdoc(layer)
        elif inspect.isclass(layer) or not inspect.isfunction(type(layer).__call__):
            text = layer.__doc__
        else:
            text = layer.__call__.__doc__ or layer.__doc__
        text = inspect.cleandoc(text or "")
        if text and text != inspect.getdoc(functools.partial):
            return text
    return ""


def _resolve_signature(function: Callable[..., Any], name: str) -> inspect.Signature:
    """Return the signature of `function` with evaluated annotations, and without keywords that partials bind."""
    if inspect.isasyncgenfunction(signatures.get_underlying_function(function)):
        raise ConfigError(f"{name!r} is an async generator. A tool must return its complete result.")
    try:
        declared_parameters = inspect.signature(function).parameters
    except ValueError:
        raise SchemaError(f"{name!r} has no inspectable signature. Wrap it in a function with annotations.") from None
    if next(iter(declared_parameters), None) == "self":
        raise ConfigError(f"{name!r} is a method. Remove @tool, and pass the bound method: tools=[instance.{name}].")

    bound = signatures.get_bound_keywords(function)
    scope = _get_defining_scope(function)
    parameters = []
    for parameter in declared_parameters.values():
        if parameter.name in bound:
            continue
        if signatures.is_annotated(parameter, Context, function):
            parameter = parameter.replace(annotation=Context)
        elif parameter.annotation is not Parameter.empty:
            parameter = parameter.replace(
                annotation=signatures.resolve_annotation(parameter.annotation, function, scope)
            )
        parameters.append(parameter)

    if [parameter.kind for parameter in parameters] == list(signatures.VARIADIC):
        raise SchemaError(
            f"{name!r} takes only *args and **kwargs, so its schema would have no parameters. "
            "If it is a decorator's wrapper, decorate the wrapper with @functools.wraps."
        )
    return inspect.Signature(parameters)


def _get_defining_scope(function: Callable[..., Any]) -> Mapping[str, Any]:
    """Return the local names that postponed annotations may use: a method's class and any enclosing function's."""
    scope: dict[str, Any] = {}
    body = signatures.get_underlying_function(function)
    enclosing, nested, _ = getattr(body, "__qualname__", "").rpartition(".<locals>.")
    frame = inspect.currentframe() if nested else None
    while frame is not None:
        if frame.f_code.co_qualname == enclosing and frame.f_globals is getattr(body, "__globals__", None):
            scope.update(frame.f_locals)
            break
        frame = frame.f_back

    if inspect.ismethod(body):
        owner = body.__self__ if inspect.isclass(body.__self__) else type(body.__self__)
        for base in reversed(owner.__mro__):
            scope.update({name: value for name, value in vars(base).items() if inspect.isclass(value)})
    return scope


def _build_type_adapter(signature: inspect.Signature) -> "TypeAdapter[Any]":
    """Return an adapter that converts the model's keyword arguments to the types annotated in `signature`."""
    from pydantic import TypeAdapter

    parameters = []
    for parameter in signature.parameters.values():
        if parameter.annotation is Context:
            continue
        if parameter.kind is Parameter.VAR_POSITIONAL:
            item: Any = Any if parameter.annotation is Parameter.empty else parameter.annotation
            parameter = Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=(), annotation=list[item])
        elif parameter.kind is not Parameter.VAR_KEYWORD:
            parameter = parameter.replace(kind=Parameter.KEYWORD_ONLY)
        parameters.append(parameter)

    # Pydantic validates a call by making it, so it gets a stub with this signature that returns its arguments.
    def collect_arguments(**converted: Any) -> dict[str, Any]:
        return converted

    stub = cast(Any, collect_arguments)
    stub.__signature__ = inspect.Signature(parameters)
    stub.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters if parameter.annotation is not Parameter.empty
    }
    return TypeAdapter(stub)


def _build_handler(
    function: Callable[..., Any], signature: inspect.Signature, convert_arguments: Converter
) -> Callable[..., Any]:
    context_names = [name for name, parameter in signature.parameters.items() if parameter.annotation is Context]

    def call_function(*positional: Any, **arguments: Any) -> Any:
        # The model passes only keyword arguments, but direct callers may pass positional ones.
        arguments = dict(**signature.bind_partial(*positional).arguments, **arguments)
        injected = {name: arguments.pop(name) for name in context_names if name in arguments}
        keywords = {**convert_arguments(arguments), **injected}
        return function(*_pop_positional_arguments(signature, keywords), **keywords)

    async def call_async_function(*positional: Any, **arguments: Any) -> Any:
        return await call_function(*positional, **arguments)

    handler = cast(Any, call_async_function if signatures.is_async(function) else call_function)
    handler.__signature__ = signature
    handler.raw_function = function
    return cast(Callable[..., Any], handler)


def _pop_positional_arguments(signature: inspect.Signature, keywords: dict[str, Any]) -> list[Any]:
    """Remove from `keywords` the values that the function takes only by position, and return them in order."""
    parameters = signature.parameters.values()
    has_var_positional = any(parameter.kind is Parameter.VAR_POSITIONAL for parameter in parameters)
    values = []
    for parameter in parameters:
        precedes_var_positional = has_var_positional and parameter.kind is Parameter.POSITIONAL_OR_KEYWORD
        if parameter.kind is Parameter.VAR_POSITIONAL:
            values.extend(keywords.pop(parameter.name))
        elif parameter.kind is Parameter.POSITIONAL_ONLY or precedes_var_positional:
            values.append(keywords.pop(parameter.name, parameter.default))
    return values
