"""Approval predicates."""

import functools
from dataclasses import replace

import pytest

from harness import Call, ConfigError, Tool, tool


def pay(amount: int, currency: str = "EUR", note: str | None = None): ...


def requires_approval(predicate, **arguments):
    return tool(pay, approval=predicate).needs_approval(Call("1", "pay", arguments))


def check_annotated_call(request: Call):
    return request.arguments["amount"] > 100


def exceeds_limit(limit, amount, /):
    return amount > limit


@pytest.mark.parametrize(
    "predicate",
    [
        lambda amount: amount > 100,
        lambda amount, currency: amount > 100 or currency != "EUR",
        lambda amount, limit=100: amount > limit,
        lambda **arguments: arguments["amount"] > 100,
        lambda args: args["amount"] > 100 or args["currency"] != "EUR",
        lambda call: call.name != "pay" or call.arguments["amount"] > 100,
        check_annotated_call,
        functools.partial(exceeds_limit, 100),
    ],
)
def test_a_predicate_selects_the_calls_that_require_approval(predicate):
    assert requires_approval(predicate, amount=5) is False
    assert requires_approval(predicate, amount=500) is True


@pytest.mark.parametrize("predicate", [True, lambda: None, lambda: 0, lambda: "", lambda: 1 / 0, lambda note: note[0]])
def test_any_outcome_other_than_false_requires_approval(predicate):
    assert requires_approval(predicate, amount=5) is True


def test_a_predicate_receives_the_handlers_defaults_and_cannot_mutate_the_call():
    schema = {"properties": {"dry_run": {"default": True}, "paths": {}}}
    remove_tool = Tool("rm", parameters=schema, handler=lambda paths, dry_run=False: None)
    call = Call("1", "rm", {"paths": ["a"]})
    assert replace(remove_tool, approval=lambda dry_run: not dry_run).needs_approval(call)
    replace(remove_tool, approval=lambda paths: paths.clear()).needs_approval(call)
    assert call.arguments == {"paths": ["a"]}


async def check_async(amount): ...


@pytest.mark.parametrize(
    ("predicate", "message"),
    [
        (check_async, "cannot be async"),
        ("always", "not str"),
        (None, "not NoneType"),
        (lambda amuont: amuont == 1, "Did you mean 'amount'"),
        (lambda amount, user: True, "takes 'user'"),
    ],
)
def test_an_invalid_predicate_is_rejected_at_definition(predicate, message):
    with pytest.raises(ConfigError, match=message):
        tool(pay, approval=predicate)
