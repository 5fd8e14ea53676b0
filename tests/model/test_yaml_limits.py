"""Invalid or oversized YAML gets a `ConfigError` that names the cause."""

import pytest

from harness import ConfigError
from harness.model import files


@pytest.mark.parametrize(
    "value",
    ["!!bool secret", "!!int ''", "!!int secret", "!!timestamp secret", "!!map secret", "2027-13-45", "1" + ":1" * 600],
    ids=lambda value: value[:20],
)
def test_a_value_invalid_for_its_tag_is_located_and_not_quoted(value):
    with pytest.raises(ConfigError, match=r"mine\.yaml, line 2, is not valid YAML") as caught:
        files.parse_yaml(f"a: 1\nb: {value}\n", "mine.yaml")
    assert "secret" not in str(caught.value)


def test_an_escape_past_the_last_code_point_is_rejected():
    with pytest.raises(ConfigError, match=r"Cannot read mine\.yaml as YAML"):
        files.parse_yaml('a: "\\UFFFFFFFF"', "mine.yaml")


def test_text_over_the_limit_is_rejected():
    with pytest.raises(ConfigError, match="exceeds the limit of 4,000,000 characters"):
        files.parse_yaml("- 1\n" * 1_000_001, "mine.yaml")


def test_errors_beyond_the_listed_ones_are_counted():
    with pytest.raises(ConfigError, match=r"and 3 more$"):
        files.validate_data(["x"] * 8, list[int], "mine.yaml")
