"""The `Tool` class and the `@tool` decorator."""

import functools
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, cast, overload

from harness.model.content import JSON, copy_json, replace_surrogates
from harness.model.errors import ConfigError, SchemaError
from harness.model.messages import Call
from harness.tools import functions, signatures
from harness.tools.approval import Approval, ApprovalRule
from harness.tools.context import Context
from harness.tools.signatures import HandlerSignature
from harness.tools.validation import ParameterSchema

P = ParamSpec("P")
R = TypeVar("R")
MAX_NAME_CHARS = 1_024
MAX_DESCRIPTION_CHARS = 100_000
MAX_CACHED_FUNCTIONS = 4_096
READ_ONLY_ANNOTATIONS = {"readOnlyHint": True}


def is_valid_timeout(seconds: object) -> bool:
    """Return whether `seconds` is a positive number that a thread can wait for."""
    return isinstance(seconds, int | float) and not isinstance(seconds, bool) and 0 < seconds <= threading.TIMEOUT_MAX


def _build_empty_schema() -> JSON:
    return {"type": "object", "properties": {}}


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that the model can call, defined by a JSON Schema.

    Attributes:
        name: The name that the model, `offer` and `retract` use.
        description: The description that the model sees.
        parameters: The JSON Schema of the arguments, with an object at its root.
        handler: The function, sync or async, that receives the arguments as keywords.
        destructive: Whether the tool is offered only by its own name or object, never as part of a toolset.
        approval: True if every call requires approval, or a predicate of the arguments that selects the calls.
        parallel: Whether consecutive calls to such tools run concurrently.
        timeout: The seconds after which the model is told that the call was interrupted.
        strict: Whether the vendor should constrain the arguments to the schema. They are validated in either case.
        external: Whether the application runs the tool elsewhere. A call pauses the run until `submit_result()`, and
            `handler` is never invoked.
        annotations: Hints about the tool's behaviour under MCP's keys, such as {"readOnlyHint": True}, for a
            `tool_filter` to read. The model does not see them.

    Raises:
        ConfigError: An attribute is invalid.
        SchemaError: `parameters` is not a supported JSON Schema.
    """

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=_build_empty_schema, repr=False)
    handler: Callable[..., Any] | None = field(default=None, repr=False)
    _: KW_ONLY
    destructive: bool = False
    approval: Approval = False
    parallel: bool = False
    timeout: float | None = None
    strict: bool = False
    external: bool = False
    annotations: Mapping[str, Any] = field(default_factory=dict, repr=False)

    source_function: object = field(default=None, init=False, repr=False)
    """The function that `@tool` created this tool from, or None if any option was set."""
    _schema: ParameterSchema = field(init=False, repr=False)
    _rule: ApprovalRule | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self._check_fields()
        try:
            schema = ParameterSchema(self.parameters)
        except ValueError as error:
            raise SchemaError(f"The parameters of tool {self.name!r} are invalid: {error}.") from None
        object.__setattr__(self, "_schema", schema)
        object.__setattr__(self, "parameters", schema.json)
        object.__setattr__(self, "description", replace_surrogates(self.description))
        object.__setattr__(self, "annotations", copy_json(dict(self.annotations)))
        if not isinstance(self.approval, bool):
            object.__setattr__(self, "_rule", ApprovalRule.from_function(self.approval, self.name, schema.arguments))

    def _check_fields(self) -> None:
        if not isinstance(self.name, str) or not 0 < len(self.name) <= MAX_NAME_CHARS:
            raise ConfigError(
                f"A tool's name must be a string of 1 to {MAX_NAME_CHARS:,} characters, not {self.name!r:.60}."
            )
        if not isinstance(self.description, str) or len(self.description) > MAX_DESCRIPTION_CHARS:
            raise ConfigError(
                f"The description of {self.name!r} must be a string of at most {MAX_DESCRIPTION_CHARS:,} characters."
            )
        if self.handler is not None and not callable(self.handler):
            raise ConfigError(f"The handler of {self.name!r} must be a function, not {type(self.handler).__name__}.")
        if self.timeout is not None and not is_valid_timeout(self.timeout):
            raise ConfigError(f"The timeout of {self.name!r} must be None, or a finite number of seconds above 0.")
        if self.external and self.timeout is not None:
            raise ConfigError(
                f"The external tool {self.name!r} cannot have a timeout. To end a call, submit an error result."
            )
        if not isinstance(self.annotations, Mapping):
            raise ConfigError(f'The annotations of {self.name!r} must be a dict, such as {{"readOnlyHint": True}}.')
        for option in ("destructive", "parallel", "strict", "external"):
            if not isinstance(getattr(self, option), bool):
                raise ConfigError(f"The option {option!r} of {self.name!r} must be True or False.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the handler directly, as in a unit test.

        Args:
            *args: The handler's positional arguments.
            **kwargs: The handler's keyword arguments.

        Returns:
            The handler's return value.

        Raises:
            ConfigError: The tool has no handler.
        """
        if self.handler is None:
            raise ConfigError(f"The tool {self.name!r} has no handler. Pass handler= to run it.")
        return self.handler(*args, **kwargs)

    @property
    def function(self) -> object:
        """The function that the handler wraps, or else the handler. Tools created from one function share it."""
        return getattr(self.handler, "raw_function", self.handler)

    @functools.cached_property
    def is_async(self) -> bool:
        """Whether the handler is a coroutine function. Any other handler may still return an awaitable."""
        return self.handler is not None and signatures.is_async(self.handler)

    @property
    def hosted(self) -> JSON | None:
        """The spec of a tool that the vendor executes, or None for a local tool."""
        return None

    def check(self, arguments: JSON) -> str | None:
        """Validate arguments against the schema and the handler's signature.

        Args:
            arguments: A call's JSON arguments.

        Returns:
            The error message for the model, or None if the arguments are valid.
        """
        for name in arguments:
            if not self._is_settable_by_model(name):
                return f"there is no argument named {name!r:.80}"
        return self._schema.validate_arguments(arguments)

    def needs_approval(self, call: Call) -> bool:
        """Return whether `call` requires approval before it runs."""
        if self._rule is None:
            return self.approval is True
        return self._rule.requires_approval(call, self._defaults)

    def bind_arguments(self, arguments: JSON, context: Context[Any]) -> Callable[[], Any]:
        """Return the handler bound to `context` and to a deep copy of `arguments`, so it cannot mutate the history."""
        keywords = {name: copy_json(value) for name, value in arguments.items() if self._is_settable_by_model(name)}
        for name in self._signature.context_names:
            keywords[name] = context
        return functools.partial(self.handler or self, **keywords)

    def _is_settable_by_model(self, name: str) -> bool:
        """Return whether the model may pass `name`. An undeclared argument may reach only `**keywords`."""
        if name in self._signature.context_names:
            return False
        if name in self._schema.arguments:
            return True
        return self._signature.has_var_keyword and name not in self._signature.parameter_names

    @functools.cached_property
    def _signature(self) -> HandlerSignature:
        return HandlerSignature.from_handler(self.handler)

    @functools.cached_property
    def _defaults(self) -> JSON:
        """The default value of each argument. The handler's default takes precedence over the schema's."""
        defaults = {}
        for name, schema in self._schema.arguments.items():
            handler_default = self._signature.defaults.get(name, ...)
            if isinstance(handler_default, str | int | float | list | dict | None):
                defaults[name] = handler_default
            elif "default" in schema:
                defaults[name] = schema["default"]
        return defaults


class ClientDefinedTool(Tool):
    """An external tool that an untrusted client, such as a web page, defines.

    It has no options, so its stored definition is complete, and a resumed session restores it from the journal.
    """

    def __init__(self, name: str, description: str = "", parameters: Mapping[str, Any] | None = None) -> None:
        """Define a client's tool, for `set_client_tools()`.

        Args:
            name: The name that the model uses.
            description: The description that the model sees.
            parameters: The JSON Schema of the arguments. The default is a schema without properties.

        Raises:
            ConfigError: `name` or `description` is invalid.
            SchemaError: `parameters` is not a supported JSON Schema.
        """
        super().__init__(name, description, _build_empty_schema() if parameters is None else parameters, external=True)


class FunctionTool(Tool, Generic[P, R]):
    """The return type of `@tool`. For type checkers, it has the call signature of the decorated function."""

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
            """Call the decorated function directly."""


class ToolOptions(TypedDict, total=False):
    """The keyword arguments of `@tool`. Each has the meaning of the `Tool` attribute of the same name."""

    name: str
    description: str
    destructive: bool
    approval: Approval
    parallel: bool
    timeout: float | None
    strict: bool
    external: bool
    annotations: Mapping[str, Any]


class _ToolDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> _ToolDecorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Tool | _ToolDecorator:
    """Create a tool from a function, with the schema from its annotations and the descriptions from its docstring.

    Args:
        function: Any callable, or a `Tool` to copy with different options.
        **options: Any attribute of `Tool` except `parameters` and `handler`.

    Returns:
        The tool, or a decorator if `function` is omitted.

    Raises:
        ConfigError: An option is unknown or invalid, or `function` is not a supported callable.
        SchemaError: The annotations cannot be converted to a JSON Schema.
    """
    known_options = ToolOptions.__annotations__
    for option in options:
        if option not in known_options:
            raise ConfigError(f"@tool has no option {option!r}. It takes {', '.join(known_options)}.")
    if function is None:
        return cast(_ToolDecorator, functools.partial(tool, **options))

    if isinstance(function, ClientDefinedTool) and options:
        raise ConfigError(
            f"The ClientDefinedTool {function.name!r} takes no options. Use Tool(..., external=True) instead."
        )
    if isinstance(function, Tool):
        result = function
    else:
        spec = functions.inspect_function(function)
        result = FunctionTool(spec.name, spec.description, spec.parameters, spec.handler)
        object.__setattr__(result, "source_function", function)
    return replace(result, **options) if options else result


def convert_to_tool(item: Callable[..., Any]) -> Tool:
    """Return `tool(item)`, from a cache if `item` is a module-level function, since a service opens many sessions.

    A closure or a method is not cached, because the cache would keep one request's data alive.
    """
    if isinstance(item, Tool):
        return item
    if isinstance(item, FunctionType) and getattr(sys.modules.get(item.__module__), item.__name__, None) is item:
        return _convert_module_function(item, item.__doc__)
    return tool(item)


@functools.lru_cache(MAX_CACHED_FUNCTIONS)
def _convert_module_function(function: Callable[..., Any], docstring: str | None) -> Tool:
    """Return `tool(function)`. `docstring` is in the cache key, since `__doc__` can be assigned between sessions."""
    return tool(function)
