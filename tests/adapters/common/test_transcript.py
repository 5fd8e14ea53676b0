"""Creating a session from a message list in a vendor's format."""

import base64

import anthropic
import pytest
from google.genai import types
from support import ADAPTER_MODELS, GEMINI, OPUS, PNG, get_last_prompt

from harness import Call, ConfigError, Document, Message
from harness.simulator import Call as ScriptedCall

APIS = ["anthropic", "openai", "openai-chat", "gemini"]
PDF = Document.from_bytes(b"%PDF-1.4\n1 0 obj<<>>endobj\ntrailer<<>>\n%%EOF", "report.pdf")
READ_CALL, LIST_CALL = Call("call_one", "read", {"path": "é.txt"}), Call("call_two", "list")
HISTORY = [
    Message("user", ["Look at these.", PNG, PDF]),
    Message("assistant", "I will look.", [READ_CALL, LIST_CALL]),
    Message("tool", "Some text", [READ_CALL]),
    Message("tool", "Two files", [LIST_CALL]),
    Message("assistant", "Both are fine."),
    Message("user", "Thanks."),
    Message("assistant", "You are welcome."),
]


def summarize_messages(messages):
    """Return `messages` as comparable tuples without document names, which some APIs cannot represent."""
    return [
        (message.role, [getattr(part, "data", part) for part in message.content], message.calls, message.status)
        for message in messages
    ]


@pytest.mark.parametrize("model", [OPUS, GEMINI])
@pytest.mark.parametrize("api", APIS)
def test_exported_messages_round_trip_and_can_be_sent(create_session, sim, api, model):
    exported = create_session(OPUS, messages=HISTORY).export(api)
    session = create_session(model, messages=exported)
    assert summarize_messages(session.messages) == summarize_messages(HISTORY)
    assert session.export(api) == exported
    session.run("Once more.")
    assert "Both are fine." in get_last_prompt(sim).text


@pytest.mark.parametrize("api", ["anthropic", "gemini"])
def test_error_status_and_image_in_results_round_trip(create_session, api):
    history = [
        *HISTORY[:2],
        Message("tool", ["Here", PNG], [READ_CALL]),
        Message("tool", "No access", [LIST_CALL], "error"),
    ]
    exported = create_session(OPUS, messages=history).export(api)
    assert summarize_messages(create_session(GEMINI, messages=exported).messages) == summarize_messages(history)


@pytest.mark.parametrize("model", ADAPTER_MODELS)
def test_leading_system_message_becomes_the_system_prompt(create_session, sim, model):
    create_session(
        model, messages=[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    ).run()
    assert [block.text for block in get_last_prompt(sim).blocks if block.kind == "system"] == ["Be brief."]


def test_sdk_content_block_objects_are_converted(create_session, sim):
    sim.script(ScriptedCall("read", {"path": "a"}))
    user_message = {"role": "user", "content": "Read a."}
    with anthropic.Anthropic(base_url=sim.url, api_key="dummy") as client:
        reply = client.messages.create(model=OPUS, max_tokens=100, messages=[user_message])
    result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "A"}
    vendor_messages = [
        user_message,
        {"role": "assistant", "content": reply.content},
        {"role": "user", "content": [result]},
    ]
    messages = create_session(GEMINI, messages=vendor_messages).messages
    assert messages[1].calls[0].arguments == {"path": "a"}
    assert messages[2].text == "A"


def test_generate_content_objects_are_converted(create_session):
    image = types.Part.from_bytes(data=base64.b64decode(PNG.data), mime_type="image/png")
    call = types.Part.from_function_call(name="read", args={"path": "a"})
    result = types.Part.from_function_response(name="read", response={"output": "A"})
    vendor_messages = [
        types.Content(role="user", parts=[types.Part(text="Look"), image]),
        types.Content(role="model", parts=[types.Part(text="Hmm", thought=True), call]),
        types.Content(role="user", parts=[result]),
    ]
    user_message, reply, tool_message = create_session(OPUS, messages=vendor_messages).messages
    assert user_message.content == ("Look", PNG)
    assert reply.text == ""
    assert reply.calls[0].name == "read"
    assert tool_message.text == "A"
    assert tool_message.calls == reply.calls


def build_user_message(*content):
    return {"role": "user", "content": list(content)}


@pytest.mark.parametrize("model", [OPUS, GEMINI])
@pytest.mark.parametrize(
    ("item", "expected_message"),
    [
        (
            build_user_message({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}),
            "URL or id",
        ),
        (build_user_message({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}), "URL or id"),
        (build_user_message({"type": "input_file", "file_id": "file-1"}), "URL or id"),
        (build_user_message({"type": "input_image", "image_url": "data:image/png;base64,AAAA"}), "cannot be decoded"),
        (build_user_message({"type": "input_audio", "input_audio": {}}), "input_audio"),
        ({"role": "assistant", "content": [{"type": "server_tool_use"}]}, "server_tool_use"),
        ({"type": "web_search_call", "id": "ws_1"}, "web_search_call"),
        ({"type": "function_call", "call_id": "c", "name": "read", "arguments": "{"}, "not valid JSON"),
        ({"role": "system", "content": "Be brief."}, "mid-conversation"),
    ],
)
def test_unsupported_content_raises_with_its_index_and_cause(create_session, model, item, expected_message):
    with pytest.raises(ConfigError, match=rf"messages\[1\].*{expected_message}"):
        create_session(model, messages=[{"role": "user", "content": "Hello"}, item])


def test_unknown_block_type_raises(create_session):
    with pytest.raises(ConfigError, match="no form that is known"):
        create_session(OPUS, messages=[build_user_message({"type": "hologram"})])
