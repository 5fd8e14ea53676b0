"""The error results that the model receives for a tool's exceptions."""

import pytest
from pydantic import TypeAdapter, ValidationError

from harness import ToolError
from harness.tools.failures import describe_failure


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("postgresql://app:hunter2@db/shop"), "The tool failed with RuntimeError."),
        (ConnectionError("db is down"), "The tool failed with ConnectionError."),
        (ToolError("No such order."), "No such order."),
        (KeyError("order 7"), "KeyError: 'order 7'"),
        (FileNotFoundError(2, "No such file", "a.txt"), "FileNotFoundError: [Errno 2] No such file: 'a.txt'"),
        (ValueError("bad postgresql://app:hunter2@db/shop"), "ValueError: bad postgresql://[redacted]@db/shop"),
        (ToolError("redis://:p@ss/word@db"), "redis://[redacted]@db"),
        (ToolError("https://token@git.test/a"), "https://[redacted]@git.test/a"),
        (ToolError("https://a.test/?q=1&api_key=abc&n=2"), "https://a.test/?q=1&api_key=[redacted]&n=2"),
        (ToolError("host=db password=hunter2 user=app"), "host=db password=[redacted] user=app"),
        (ToolError("Sent Bearer sk_live_0123456789abc."), "Sent Bearer [redacted]"),
        (ToolError("{'Authorization': 'Basic YTpi'}"), "{'Authorization': 'Basic [redacted]'}"),
        (ToolError("Use Bearer authentication."), "Use Bearer authentication."),
        (ToolError("http://a.test:80/?to=ada@a.test"), "http://a.test:80/?to=ada@a.test"),
        (ToolError("See https://a.test/@ada or ada@a.test"), "See https://a.test/@ada or ada@a.test"),
    ],
)
def test_an_exception_is_described_without_secrets(error, expected):
    assert describe_failure(error) == expected


def test_a_validation_error_does_not_quote_its_input():
    with pytest.raises(ValidationError) as caught:
        TypeAdapter(dict[str, int]).validate_python({"port": "hunter2"})
    assert describe_failure(caught.value).startswith("ValidationError: port: Input should be a valid integer")
    assert "hunter2" not in describe_failure(caught.value)
