"""The context object that is injected into tool calls."""

from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar

from harness.model.errors import SchemaError
from harness.model.messages import Call

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Context(Generic[T_co]):
    """Injected into a tool's parameter that is annotated `Context`. The model can neither see nor set it.

    A unit test can construct one as `Context(value)`.

    Attributes:
        value: The value of `Session(context=...)`, such as the authenticated user.
        call: The current tool call.
        session: The session that runs the call.
    """

    value: T_co = field(repr=False)
    call: Call = field(default_factory=lambda: Call("", ""))
    session: Any = field(default=None, repr=False)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> NoReturn:
        """Reject a `Context` nested in another type, which would enter the schema and be set by the model."""
        raise SchemaError("A Context cannot be nested in another type. Annotate a separate parameter as Context.")
