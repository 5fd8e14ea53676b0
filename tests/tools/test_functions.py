"""Tools from annotated callables. This module uses postponed annotations, which are the harder case."""

from __future__ import annotations

import asyncio
import dataclasses
import datetime
import enum
import functools
import json
import subprocess
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from support import OPUS, ROOT, get_result_texts

from harness import ConfigError, Tool, tool
from harness.testing import Call
from harness.tools.context import Context

if TYPE_CHECKING:
    from decimal import Decimal


class Unit(enum.Enum):
    metric = "metric"


class Place(BaseModel):
    title: str


def execute_call(subject_tool, **arguments):
    """Validate and execute a call, as a session does."""
    assert subject_tool.check(arguments) is None
    result = subject_tool.bind_arguments(arguments, Context("ada"))()
    return asyncio.run(result) if asyncio.iscoroutine(result) else result


def test_a_function_provides_its_schema_and_receives_typed_arguments(create_session, sim):
    @tool(parallel=True)
    def book(place: Place, day: datetime.date, meal: Literal["lunch", "dinner"] = "lunch") -> dict:
        """Book a table.

        Args:
            day: When to come.
        """
        return {"where": place.title, "weekday": day.weekday(), "meal": meal}

    assert book.name == "book"
    assert book.description == "Book a table."
    assert book.parallel is True
    assert book.parameters["required"] == ["place", "day"]
    assert book.parameters["properties"]["day"]["description"] == "When to come."
    assert "title" in book.parameters["$defs"]["Place"]["properties"]
    sim.script(Call("book", {"place": {"title": "Inn"}, "day": "2027-01-04"}), "Booked.")
    create_session(OPUS, tools=[book]).run("Go.")
    assert json.loads(get_result_texts(sim)[0]) == {"where": "Inn", "weekday": 0, "meal": "lunch"}
    assert book(Place(title="Inn"), day=datetime.date(2027, 1, 5))["weekday"] == 1


def get_weather(unit: Unit) -> Decimal:
    """Weather."""
    return unit


def get_city_weather(city: str, unit: Unit):
    """Weather."""
    return unit


def get_weather_positional(unit: Unit, /):
    """Weather."""
    return unit


async def get_weather_async(unit: Unit):
    """Weather."""
    return unit


def wrap_function(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Station:
    """Weather."""

    def __call__(self, unit: Unit):
        return unit

    def get_station_weather(self, unit: Unit):
        """Weather."""
        return unit

    @classmethod
    def get_class_weather(cls, unit: Unit):
        """Weather."""
        return unit


class AsyncStation:
    async def __call__(self, unit: Unit):
        """Weather."""
        return unit


@pytest.mark.parametrize(
    ("function", "name", "is_async"),
    [
        (get_weather, "get_weather", False),
        (get_weather_positional, "get_weather_positional", False),
        (get_weather_async, "get_weather_async", True),
        (wrap_function(get_weather), "get_weather", False),
        (wrap_function(get_weather_async), "get_weather_async", False),
        (functools.cache(get_weather), "get_weather", False),
        (functools.partial(get_city_weather, "Oslo"), "get_city_weather", False),
        (functools.partial(get_city_weather, city="Oslo"), "get_city_weather", False),
        (wrap_function(functools.partial(get_city_weather, city="Oslo")), "get_city_weather", False),
        (functools.partial(get_weather_async), "get_weather_async", True),
        (Station(), "Station", False),
        (Station().get_station_weather, "get_station_weather", False),
        (Station.get_class_weather, "get_class_weather", False),
        (AsyncStation(), "AsyncStation", True),
    ],
)
def test_every_kind_of_callable_is_supported(function, name, is_async):
    subject_tool = tool(function)
    assert subject_tool.name == name
    assert subject_tool.is_async == is_async
    assert subject_tool.function == function
    assert list(subject_tool.parameters["properties"]) == ["unit"]
    assert subject_tool.description == "Weather."
    assert execute_call(subject_tool, unit="metric") is Unit.metric


def test_a_class_is_a_tool_that_returns_an_instance():
    class Model(BaseModel):
        """Order."""

        unit: Unit = Field(description="Which.")

    @dataclasses.dataclass
    class Record:
        """Order."""

        unit: Unit
        notes: list[str] = dataclasses.field(default_factory=list)

    class Ordinary:
        """Order."""

        def __init__(self, unit: Unit):
            self.unit = unit

    for model_class in (Model, Record, Ordinary):
        subject_tool = tool(model_class)
        assert subject_tool.name == model_class.__name__
        assert subject_tool.description == "Order."
        assert execute_call(subject_tool, unit="metric").unit is Unit.metric
        assert subject_tool.check({"unit": "metric", "other": 1})
    assert tool(Model).parameters["properties"]["unit"]["description"] == "Which."


def test_local_types_fields_and_variadic_parameters_are_supported():
    class Local(BaseModel, strict=True):
        day: datetime.date

    def plan_trip(first: Local, *rest: int, size: Annotated[int, Field(gt=0)] = 2, sender: str = Field(alias="from")):
        return first.day.year, rest, size, sender

    subject_tool = tool(plan_trip)
    assert execute_call(subject_tool, first={"day": "2027-01-04"}, rest=[1, 2], **{"from": "me"}) == (
        2027,
        (1, 2),
        2,
        "me",
    )
    assert "size" in subject_tool.check({"first": {"day": "2027-01-04"}, "from": "me", "size": 0})


def test_an_unsupported_function_is_rejected_with_the_reason():
    class Opaque: ...

    def take_opaque_type(value: Opaque): ...
    def take_unimported_type(price: Decimal): ...
    def take_only_variadics(*args, **kwargs): ...
    def take_nested_context(contexts: list[Context]): ...
    async def generate_async():
        yield

    for function, message in [
        (take_opaque_type, "annotations of 'take_opaque_type'"),
        (take_unimported_type, "'Decimal' is not defined"),
        (take_only_variadics, "functools.wraps"),
        (take_nested_context, "separate parameter as Context"),
        (generate_async, "async generator"),
        (Station.get_station_weather, "pass the bound method"),
        (3, "not int"),
    ]:
        with pytest.raises(ConfigError, match=message):
            tool(function)


def list_orders(status: str, user: str = "me", **filters):
    return user, filters


@pytest.mark.parametrize(
    "handler",
    [
        list_orders,
        functools.partial(list_orders, user="me"),
        wrap_function(list_orders),
        wrap_function(functools.partial(list_orders)),
    ],
)
def test_an_undeclared_argument_never_reaches_a_named_parameter(handler):
    subject_tool = Tool("orders", parameters={"properties": {"status": {"type": "string"}}}, handler=handler)
    arguments = {"status": "open", "user": "admin"}
    assert subject_tool.check(arguments) == "there is no argument named 'user'"
    assert subject_tool.bind_arguments(arguments, Context(None))() == ("me", {})
    assert execute_call(subject_tool, status="open", colour="red") == ("me", {"colour": "red"})


def test_the_model_cannot_set_a_keyword_that_a_partial_binds():
    def search(query: str, **scope: str):
        return scope

    bound = functools.partial(search, tenant="ours")
    for subject_tool in (tool(bound), Tool("search", parameters={"required": ["query"]}, handler=bound)):
        assert "tenant" not in json.dumps(subject_tool.parameters)
        assert subject_tool.check({"query": "x", "tenant": "theirs"})
        assert execute_call(subject_tool, query="x") == {"tenant": "ours"}


def test_an_argument_may_be_declared_in_a_branch():
    schema = {"anyOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"properties": {"status": {}, "user": {}}}}}
    assert execute_call(Tool("orders", parameters=schema, handler=list_orders), status="open", user="you") == (
        "you",
        {},
    )


def test_a_context_is_injected_and_hidden():
    def take_positional_context(context: Context, /, n: int):
        """Count.

        Args:
            context: Who asks.
        """
        return context.value

    def take_optional_context(n: int, context: Context[str] | None = None, **rest: str):
        return context.value

    def take_unimported_context(n: int, *, context: Context[Decimal]):
        return context.value

    declared = {"properties": {"n": {}}}
    for subject_tool in (
        tool(take_positional_context),
        tool(take_optional_context),
        tool(take_unimported_context),
        Tool("t", parameters=declared, handler=take_optional_context),
    ):
        assert "context" not in json.dumps([subject_tool.description, subject_tool.parameters]).lower()
        assert execute_call(subject_tool, n=1) == "ada"
        assert subject_tool.check({"n": 1, "context": {"value": "eve"}})
        assert subject_tool.bind_arguments({"n": 1, "context": "eve"}, Context("ada"))() == "ada"
    assert tool(take_optional_context)(1, Context("test")) == "test"


def test_a_type_checker_sees_the_functions_signature(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "from harness.tools.tool import Tool, tool\n"
        "@tool\n"
        "def add(a: int) -> int: return a\n"
        "@tool(approval=lambda a: a > 1)\n"
        "def pay(a: int) -> str: return ''\n"
        "tools: list[Tool] = [add, pay]\n"
        "add('x')\n"
        "total: int = pay(1)\n"
    )
    # Imports are not followed, because checking every SDK would take a minute.
    options = ["--follow-imports=skip", "--no-site-packages", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, "harness/tools/tool.py", program]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line.split("program.py:")[1] for line in output.splitlines() if "program.py:" in line]
    assert [(error[0], error.split()[-1]) for error in errors] == [("7", "[arg-type]"), ("8", "[assignment]")]
