"""Detecting the form in which a chat template writes its tools, and when a session asks the server."""

import json
from urllib.parse import urlsplit

import pytest
from support import get_last_prompt

from harness import ProviderError
from harness.adapters.openai_chat.llama_cpp import detect_server_quirks, find_text_format

BASE_URL = urlsplit("http://127.0.0.1:8080/v1")
FIRST, SECOND = (
    {"type": "function", "function": {"name": name, "description": "Café.", "parameters": {}}} for name in ("a", "b")
)


def dump_json(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


@pytest.mark.parametrize(
    "section",
    [
        f"<tools>\n{dump_json(FIRST)}\n{dump_json(SECOND)}\n</tools>",
        f"<tools>\n{FIRST!r}\n{SECOND!r}\n</tools>",
        f"<AVAILABLE_TOOLS>[{dump_json(FIRST['function'])}, {dump_json(SECOND['function'])}]</AVAILABLE_TOOLS>",
        f"<tool>{dump_json(FIRST['function'])}</tool>\n<tool>{dump_json(SECOND['function'])}</tool>",
        f"{dump_json(FIRST, indent=4)}\n\n{dump_json(SECOND, indent=4)}",
        f"{dump_json(FIRST, separators=(',', ':'))},{dump_json(SECOND, separators=(',', ':'))}",
    ],
)
def test_detected_format_reproduces_the_templates_text(section):
    text_format = find_text_format(f"See <tools></tools>:\n{section}\nCall one.", FIRST, SECOND)
    assert text_format.format_entries([FIRST, SECOND]) == section


@pytest.mark.parametrize(
    ("start", "end"), [("<|tools|>", "<|end|>"), ("[TOOLS]", "[/TOOLS]"), ("<system>", "</system>")]
)
def test_control_tokens_are_not_reused_as_delimiters(start, end):
    text_format = find_text_format(f"{start}{dump_json(FIRST)}{end}{start}{dump_json(SECOND)}{end}", FIRST, SECOND)
    assert text_format.format_entries([FIRST, SECOND]) == f"{dump_json(FIRST)}\n{dump_json(SECOND)}"


@pytest.mark.parametrize(
    ("template_text", "instruction"),
    [
        ("Reply with:\n<tool_call>\n{}\n</tool_call>", "Return each call within <tool_call></tool_call> XML tags."),
        ("Reply with [TOOL_CALLS] and JSON.", ""),
    ],
)
def test_call_instruction_repeats_the_templates_call_tag(template_text, instruction):
    text_format = find_text_format(f"{dump_json(FIRST)}\n{dump_json(SECOND)}\n{template_text}", FIRST, SECOND)
    assert text_format.call_instruction == instruction


def test_template_with_its_own_syntax_has_no_format():
    assert find_text_format("// Café.\ntype a = () => any;\n// Café.\ntype b = () => any;", FIRST, SECOND) is None


@pytest.mark.parametrize("status", [429, 503])
def test_server_that_is_loading_has_no_result(status):
    with pytest.raises(ProviderError):
        detect_server_quirks(BASE_URL, "local", lambda url, body: (status, b"Loading model"))


@pytest.mark.parametrize(("status", "content"), [(404, b"Not Found"), (200, b"<html>"), (200, b"[]"), (401, b"{}")])
def test_other_server_supports_nothing(status, content):
    quirks = detect_server_quirks(BASE_URL, "local", lambda url, body: (status, content))
    assert quirks == {"template_tools": False, "tool_text": None}


@pytest.mark.parametrize("model", ["openai-chat:local", "vllm:local"])
def test_other_providers_are_not_checked(create_session, sim, stub_tools, model):
    sim.chat_server = "llama-cpp"  # A check would enable enforcement.
    session = create_session(model, tools=[stub_tools.read, stub_tools.edit])
    session.run("One.")
    session.retract("edit")
    session.run("Two.")
    assert "chat_template_kwargs" not in get_last_prompt(sim).body
