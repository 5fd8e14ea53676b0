"""Lenient parsing of SKILL.md front matter."""

import pytest

from harness import ConfigError, Skill


@pytest.fixture
def load_skill(tmp_path):
    def load_front_matter(front_matter):
        (tmp_path / "SKILL.md").write_text(f"---\n{front_matter}\n---\nCheck the order.")
        return Skill.from_folder(tmp_path)

    return load_front_matter


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Use for refunds. # TODO: shorten", "Use for refunds."),
        ('"Use for # refunds." # quoted', "Use for # refunds."),
        ("Use for refunds.\n# A comment.\n\n#another", "Use for refunds."),
        ("Post C# news to #general", "Post C# news to #general"),
        ('"Late" orders: refund them', '"Late" orders: refund them'),
        ("'Tis for refunds\nlicense: 'MIT'", "'Tis for refunds"),
        ("[Beta] *Refunds* & returns", "[Beta] *Refunds* & returns"),
        ("> 5 days late", "> 5 days late"),
        ("| # literal\n  One.\n  # Two.", "One.\n# Two."),
        ('"Refunds.\nExamples: late orders"\nlicense: MIT', "Refunds. Examples: late orders"),
        ("\n  Use when: late", "Use when: late"),
        ("See\nhttps://shop.test", "See https://shop.test"),
        ("2024-01-01", "2024-01-01"),
    ],
)
def test_a_description_is_parsed(load_skill, source, expected):
    assert load_skill(f"description: {source}").description == expected


@pytest.mark.parametrize(
    "field",
    [
        "argument-hint: [a] [b]",
        "compatibility: Needs: git",
        "tools: *",
        "$schema: a",
        "vendor/key: a",
        "a: 1\na: 2",
        "metadata:\n\tname: other",
    ],
)
def test_invalid_yaml_in_an_unused_field_is_ignored(load_skill, field):
    assert load_skill(f"description: Refunds.\n{field}\nname: refunds").name == "refunds"


@pytest.mark.parametrize("name", ["2048", "007", "1.10", "no"])
def test_a_name_is_always_a_string(load_skill, name):
    assert load_skill(f"name: {name} # comment\ndescription: Refunds.").name == name


@pytest.mark.parametrize("front_matter", ['{"name": "a", "description": "b"}', "  name: a\n  description: b"])
def test_json_and_indented_front_matter_are_parsed(load_skill, front_matter):
    assert load_skill(front_matter).name == "a"


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("", False),
        ("disable-model-invocation: false", False),
        ("disable-model-invocation: true # manual", True),
        ('disable-model-invocation: "true"', True),
        ("Disable_Model_Invocation:Yes", True),
    ],
)
def test_disable_model_invocation_is_parsed(load_skill, field, expected):
    assert load_skill(f"description: Deploys.\n{field}").disable_model_invocation is expected


def test_an_ambiguous_disable_model_invocation_is_rejected(load_skill):
    with pytest.raises(ConfigError, match=r"'ture'\. It must be true or false"):
        load_skill("description: Deploys.\ndisable-model-invocation: ture")
