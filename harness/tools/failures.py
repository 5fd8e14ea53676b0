"""Converts a tool's exception to the error result that the model receives.

An exception's message can contain secrets, such as a database password, that must not reach the vendor or the journal.
The model therefore gets only the exception's type, unless it is a `ToolError`, a `BackOff`, a path error or an argument
error from the tool's own module.
"""

import re
import traceback
from collections.abc import Callable
from typing import Any

from harness.model.errors import BackOff, ToolError
from harness.tools import conversion, signatures

_PATH_ERRORS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
# A password may contain "/" or "@", so "name:text@" matches unless the text is a port and a path.
_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:@]{0,256}:(?!\d{1,5}[/?])\S{0,1024}|[^\s/]{1,1024})@")
_SECRET_PARAMETER = re.compile(
    r"((?:password|passwd|pwd|secret|token|signature|credential|api[-_]?key|[?&](?:key|sig|auth))=)[^\s&;'\"]+",
    re.IGNORECASE,
)
_AUTHORIZATION_VALUE = re.compile(
    r"(\bBearer +(?=[\w.~+/=-]{16})|\bAuthorization['\"]?: *b?['\"]?(?:Bearer|Basic|Token) +)[\w.~+/=-]+", re.IGNORECASE
)


def describe_failure(error: Exception, handler: Callable[..., Any] | None = None) -> str:
    """Return the result text for a call that raised `error`.

    `handler` is the tool's handler. Without one, the module that caught `error` counts as the tool's module.
    """
    from pydantic import ValidationError

    from harness.model.files import format_validation_error

    type_name = type(error).__name__
    if isinstance(error, ToolError | BackOff):
        return mask_credentials(str(error)) or type_name
    modules = [frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_tb(error.__traceback__)]
    tool_modules = _get_defining_modules(handler) if handler else set(modules[:1])

    if isinstance(error, ValidationError):  # Its message quotes input values, which may be application data.
        callers = [module for module in modules if module.partition(".")[0] != "pydantic"]
        if not callers or callers[-1] in {*tool_modules, conversion.__name__}:
            return mask_credentials(f"{type_name}: {format_validation_error(error)}")
    elif isinstance(error, _PATH_ERRORS) or (
        isinstance(error, ValueError | LookupError) and (not modules or modules[-1] in tool_modules)
    ):
        return mask_credentials(f"{type_name}: {error}")
    return f"The tool failed with {type_name}."


def _get_defining_modules(handler: Callable[..., Any]) -> set[str]:
    """Return the names of the modules that define the function or class behind `handler`, without its decorators."""
    function = getattr(handler, "raw_function", handler)
    definitions = (signatures.unwrap_layers(function)[-1], signatures.get_underlying_function(function))
    return {module for definition in definitions if (module := getattr(definition, "__module__", None))}


def mask_credentials(text: str) -> str:
    """Return `text` with the credentials in URLs, connection strings and Authorization headers redacted."""
    text = _USER_AND_PASSWORD.sub("[redacted]@", text)
    text = _AUTHORIZATION_VALUE.sub(r"\1[redacted]", text)
    return _SECRET_PARAMETER.sub(r"\1[redacted]", text)
