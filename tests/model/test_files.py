"""The limit on YAML alias expansion."""

from typing import Any

import pytest

from harness import ConfigError
from harness.model.files import load_file


def build_exponential_yaml(first_value, value_template):
    return "\n".join(
        [f"a0: &a0 {first_value}", *(f"a{n + 1}: &a{n + 1} {value_template.replace('N', str(n))}" for n in range(40))]
    )


@pytest.mark.parametrize(
    "text",
    [
        build_exponential_yaml("[]", "[*aN, *aN]"),
        build_exponential_yaml("{k: v}", "{<<: [*aN, *aN]}"),
        f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 1_000}]",
        "a: &a [*a]",
    ],
    ids=["lists", "merges", "text", "cycle"],
)
def test_excessive_alias_expansion_is_rejected(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(ConfigError, match="aliases"):
        load_file(tmp_path / "a.yaml", Any)


def test_ordinary_aliases_are_expanded(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &base {k: 1}\nb: {<<: *base, j: 2}")
    assert load_file(tmp_path / "a.yaml", Any)["b"] == {"k": 1, "j": 2}
