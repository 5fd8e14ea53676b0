"""The OpenTelemetry spans of runs, requests and tool calls."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import CHAT, LONG_SYSTEM_PROMPT, OPUS, every_adapter, every_session_class, resolve_result

from harness import RefusalError, RequestError, Session, Store
from harness.testing import Call, Fault, Reply


@pytest.fixture(scope="module")
def tracer_provider():
    trace.set_tracer_provider(TracerProvider())
    return trace.get_tracer_provider()


@pytest.fixture
def get_spans(tracer_provider):
    exporter = InMemorySpanExporter()
    tracer_provider.add_span_processor(SimpleSpanProcessor(exporter))
    yield lambda: [span for span in exporter.get_finished_spans() if span.instrumentation_scope.name == "harness"]
    exporter.shutdown()


def get_conversation_ids(get_spans):
    return {span.attributes["gen_ai.conversation.id"] for span in get_spans()}


@every_adapter
@every_session_class
@pytest.mark.parametrize("captures_content", [False, True])
def test_spans_record_tokens_and_tool_changes_and_content_only_if_enabled(
    create_session, sim, stub_tools, get_spans, monkeypatch, model, kind, captures_content
):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", str(captures_content))
    session = create_session(
        model,
        kind,
        tools=[stub_tools.create_tool("a", lambda word: session.retract("a") or "private result")],
        system=LONG_SYSTEM_PROMPT,
    )
    sim.script(Call("a", {"word": "private argument"}), "private answer")
    resolve_result(session.run("private prompt"))
    first_chat_span, tool_span, second_chat_span, run_span = get_spans()
    assert [span.name.split()[0] for span in get_spans()] == ["chat", "execute_tool", "chat", "invoke_agent"]
    assert {span.parent.span_id for span in (first_chat_span, tool_span, second_chat_span)} == {
        run_span.context.span_id
    }
    assert second_chat_span.attributes["gen_ai.provider.name"] in ("anthropic", "openai", "gcp.gemini")
    assert second_chat_span.attributes["gen_ai.usage.input_tokens"] == sim.exchanges[1].prompt.tokens
    assert second_chat_span.attributes["gen_ai.usage.cache_read.input_tokens"] == sim.exchanges[1].usage.cache_read > 0
    assert second_chat_span.attributes["harness.tools.retracted"] == ("a",)
    assert tool_span.attributes["gen_ai.tool.name"] == "a"
    text = "".join(span.to_json() for span in get_spans())
    for content_type in ("prompt", "argument", "result", "answer"):
        assert (f"private {content_type}" in text) == captures_content


@every_adapter
def test_a_refusal_is_recorded_without_its_text(create_session, sim, get_spans, model):
    sim.script(Reply("private reason", stop="refusal"))
    with pytest.raises(RefusalError):
        create_session(model).run("Go.")
    assert get_spans()
    assert not any("private" in span.to_json() for span in get_spans())


def test_a_failure_is_recorded_by_its_type_only(create_session, sim, get_spans):
    sim.script(Fault(400, "private detail"))
    with pytest.raises(RequestError):
        create_session(OPUS).run("Go.")
    assert [span.attributes["error.type"] for span in get_spans()] == ["RequestError"] * 2
    assert not any("private" in span.to_json() for span in get_spans())


@pytest.mark.parametrize("storage", ["file", "store", "text"])
def test_a_stored_conversation_has_one_id_across_resumes_and_compactions(
    create_session, sim, get_spans, tmp_path, storage
):
    with Store(f"sqlite:///{tmp_path}/chats.db") as store:
        journals = {"file": tmp_path / "ann@example.com", "store": store["ann@example.com"]}
        with create_session(OPUS, journal=journals.get(storage)) as session:
            session.run("One.")
            session.run("Two.")
            session.compact()
            text = session.dumps()
        resume = Session.loads if storage == "text" else Session.resume
        with resume(journals.get(storage, text), **sim.connection) as resumed:
            resumed.run("Three.")
    [conversation_id] = get_conversation_ids(get_spans)
    assert "ann@" not in conversation_id


def test_each_conversation_and_sub_agent_has_a_distinct_id(create_session, get_spans, tmp_path):
    for name in ("first", "second"):
        create_session(OPUS, journal=tmp_path / name).run("Go.")
    session = create_session(OPUS)
    session.run("Go.")
    session.fork().run("Go.")
    assert len(get_conversation_ids(get_spans)) == 4


@pytest.mark.parametrize(
    ("model", "platform", "expected"),
    [
        ("xai:grok-4.7", "direct", "x_ai"),
        ("deepseek:deepseek-chat", "direct", "deepseek"),
        ("openai-chat:mistral-large-latest", "mistral", "mistral_ai"),
        (OPUS, "bedrock", "aws.bedrock"),
        (CHAT, "direct", "openai"),
    ],
)
def test_the_provider_name_follows_the_conventions(create_session, get_spans, model, platform, expected):
    create_session(model, platform=platform).run("Go.")
    assert get_spans()[0].attributes["gen_ai.provider.name"] == expected


def test_a_chat_span_has_the_port_and_the_cache_writes(create_session, sim, get_spans):
    create_session(OPUS, system=LONG_SYSTEM_PROMPT).run("Go.")
    assert get_spans()[0].attributes["server.port"] == int(sim.url.rpartition(":")[2])
    assert get_spans()[0].attributes["gen_ai.usage.cache_write.input_tokens"] == sim.exchanges[0].usage.cache_write > 0


def test_a_billed_empty_reply_is_in_the_spans_cost(create_session, sim, get_spans):
    sim.script("", "Done.")
    result = create_session(OPUS).run("Go.")
    assert sum(span.attributes.get("harness.cost_usd", 0) for span in get_spans()) == pytest.approx(float(result.cost))


def test_input_messages_contain_the_full_history(create_session, sim, stub_tools, get_spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    sim.script(Call("a"), "Done.")
    session = create_session(OPUS, tools=[stub_tools.a], system="Be brief.")
    session.run("One.")
    session.run("Two.")
    attributes = get_spans()[-2].attributes
    messages = json.loads(attributes["gen_ai.input.messages"])
    assert [f"{message['role']} {part['type']}" for message in messages for part in message["parts"]] == [
        "user text",
        "assistant tool_call",
        "tool tool_call_response",
        "assistant text",
        "user text",
    ]
    assert json.loads(attributes["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    assert [tool["name"] for tool in json.loads(attributes["gen_ai.tool.definitions"])] == ["a"]
