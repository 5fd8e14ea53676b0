"""Rule files that users write."""

import pytest
from support import OPUS

from harness import ConfigError, Conversation
from harness.cli.models import list_models


def test_rule_file_overrides_the_table(tmp_path, monkeypatch):
    path = tmp_path / "mine.yaml"
    path.write_bytes(
        b"\xef\xbb\xbfrules:\r\n\r\n- {provider: anthropic, models: House-Model, reveal: yes, deferral: yes}\r\n"
    )
    assert Conversation("anthropic:house-model", capabilities=path).strategies[0] == "reveal"
    assert list_models([], override=path)[-1]["model"] == "House-Model"
    monkeypatch.setenv("HARNESS_CAPABILITIES", str(path))
    assert Conversation("House-Model").strategies[0] == "reveal"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("rules: [{Native: true}]", "rule 1: 'Native' is not a capability. Did you mean 'native'"),
        ("rules: [{model: x}]", "Did you mean 'models'"),
        ("rules: [{native: perhaps}]", "native: Input should be a valid boolean"),
        ("rules: [{provider: claude}]", "unknown provider 'claude'"),
        ("rules: [{platforms: [bedrok]}]", "Did you mean 'bedrock'"),
        ("rules: [{price: {input: -1, output: 1}}]", "negative"),
        ("rules: [{window: 0}]", "greater than 0"),
        ("native: true", "rules: Field required"),
        (None, "Cannot read"),
    ],
)
def test_invalid_rule_file_error_names_the_location(tmp_path, text, expected_message):
    if text:
        (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ConfigError, match=expected_message):
        Conversation(OPUS, capabilities=tmp_path / "mine.yaml")
