"""An exception's text reaches the model only if the tool's own module raised it."""

import contextlib
import ipaddress

import pytest
from pydantic import BaseModel, field_validator
from support import OPUS, get_result_texts

from harness import tool
from harness.testing import Call


class Order(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def check_number(cls, number):
        raise ValueError(f"order {number} is closed")


def raise_own_error(number: int):
    raise ValueError(f"order {number} is closed")


async def raise_own_async_error(number: int):
    raise LookupError(f"order {number} is closed")


@contextlib.contextmanager
def open_transaction():
    yield


@open_transaction()
def raise_decorated_error(number: int):
    raise_own_error(number)


class Shop:
    def __call__(self, number: int):
        raise_own_error(number)


@pytest.mark.parametrize(
    "function",
    [raise_own_error, raise_own_async_error, raise_decorated_error, Shop(), Order],
    ids=["function", "async", "decorated", "callable", "validator"],
)
def test_the_text_of_an_error_from_the_tools_module_is_sent(create_session, sim, function):
    sim.script(Call("check", {"number": 7}), "Done.")
    create_session(OPUS, tools=[tool(function, name="check")]).run("Go.")
    assert "order 7 is closed" in get_result_texts(sim)[0]


def test_the_text_of_a_library_error_is_neither_sent_nor_stored(create_session, sim):
    def connect():
        ipaddress.ip_address("dummy-secret")

    sim.script(Call("connect"), "Done.")
    session = create_session(OPUS, tools=[connect])
    session.run("Go.")
    assert get_result_texts(sim) == ["The tool failed with ValueError."]
    assert "dummy-secret" not in session.dumps()
