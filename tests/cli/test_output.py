"""Escaping of untrusted text for a terminal."""

import pytest

from harness.cli.output import escape_controls, escape_invisible


@pytest.mark.parametrize(
    "hidden", "\x7f\x9b\xa0\xad\u034f\u200d\u202e\u2028\u2060\u2800\u3164\ufeff\U000e0100\ud800\n", ids=ord
)
def test_escape_invisible_escapes_every_invisible_character(hidden):
    output = escape_invisible(f"a{hidden}b")
    assert output.isascii()
    assert output.isprintable()
    assert output.encode().decode("unicode_escape") == f"a{hidden}b"


def test_escape_controls_preserves_emoji_and_non_latin_scripts():
    text = "👩\u200d💻 ❤\ufe0f می\u200cخورم\n\t日本語"
    assert escape_controls(text) == text
