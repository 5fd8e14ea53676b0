"""The model chooses how deeply arguments nest, so their conversion has a limit."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from harness import ToolError, tool


class Negate(BaseModel):
    op: Literal["negate"]
    operands: "list[Negate | Square | int]"


class Square(BaseModel):
    op: Literal["square"]
    operands: "list[Negate | Square | int]"


class TaggedNegate(BaseModel):
    op: Literal["negate"]
    operands: "list[TaggedExpression | int]"


class TaggedSquare(BaseModel):
    op: Literal["square"]
    operands: "list[TaggedExpression | int]"


TaggedExpression = Annotated[TaggedNegate | TaggedSquare, Field(discriminator="op")]


@tool
def evaluate_expression(expression: Negate | Square) -> object:
    return expression


@tool
def evaluate_tagged_expression(expression: TaggedExpression) -> object:
    return expression


def build_expression(depth):
    return {"op": "square", "operands": [build_expression(depth - 1) if depth > 1 else 2]}


def test_a_shallow_union_is_converted():
    assert evaluate_expression(build_expression(10)).model_dump() == build_expression(10)


def test_a_deep_union_is_rejected():
    with pytest.raises(ToolError, match="limit of 1,000,000 conversions"):
        evaluate_expression(build_expression(20))


def test_a_deep_union_in_a_model_tool_is_rejected():
    with pytest.raises(ToolError, match="limit of 1,000,000 conversions"):
        tool(Square)(**build_expression(21))


def test_a_deep_union_with_a_discriminator_is_converted():
    assert isinstance(evaluate_tagged_expression(build_expression(60)), TaggedSquare)
