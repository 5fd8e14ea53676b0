"""A request log's conversations include their sub-agents and compactions, and repricing them reproduces their cost."""

import json

import anthropic
import openai
import pytest
from audit_support import audit_files, rank_report
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import OPUS, ROOT

from harness.dropin import RequestOptimizer
from harness.dropin.clients import create_client
from harness.testing import Call

SYSTEM = "Be careful. " * 1500


@pytest.fixture
def run_session(create_recorded_session, sim, stub_tools):
    """Run a session with a sub-agent and a compaction, and return its cost."""

    def run_session(model=OPUS, topic="rivers"):
        session = create_recorded_session(
            model, system=SYSTEM, tools=[stub_tools.create_tool("read", lambda: "line of text " * 600)]
        )
        session.offer(session.child(system="Research. " * 900).as_tool("research", "Looks things up."))
        research = Call("research", {"task": f"Find {topic}."})
        sim.script(Call("read"), research, Call("read"), f"Found {topic}.", "Done.", f"On {topic}.", Call("read"), "Ok")
        session.run(f"Write about {topic}.")
        session.compact()
        session.run("Go on.")
        return float(session.cost)

    return run_session


@pytest.fixture
def exporter(monkeypatch):
    """The global tracer provider can be set only once, and would stay on for all later tests."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    return exporter


@pytest.fixture
def record_path(tmp_path):
    return tmp_path / "record.jsonl"


@pytest.fixture
def create_recorded_session(create_session, sim, record_path):
    """Create sessions whose requests the drop-in records, unchanged."""

    def create_recorded_session(model, **options):
        sdk, path = (anthropic.Anthropic, "") if model == OPUS else (openai.OpenAI, "/v1")
        client = sdk(base_url=sim.url + path, api_key="dummy", http_client=http_client)
        return create_session(model, client=client, base_url=None, api_key=None, **options)

    with create_client(
        RequestOptimizer(platform="direct", clock=sim.clock, record=record_path, mend=False), verify=False
    ) as http_client:
        yield create_recorded_session


def compute_cost_per_conversation(path, model=OPUS):
    report = audit_files(path)
    return float(rank_report(report, [model]).models[0].cost.expected / report.conversation_count)


@pytest.mark.parametrize("model", [OPUS, "gpt-6.2-sol"])
def test_a_subagent_and_a_compaction_are_part_of_their_conversation(run_session, record_path, model):
    cost = run_session(model)
    assert compute_cost_per_conversation(record_path, model) == pytest.approx(cost, rel=0.02)


@pytest.mark.parametrize("source", [OPUS, "gpt-6.2-sol"])
def test_a_record_that_resends_its_tools_covers_a_run_that_appends_them(
    create_session, create_recorded_session, sim, stub_tools, record_path, source
):
    def run_with_tool_changes(session):
        with session:
            for name in "abc":
                session.offer(stub_tools.create_tool(name, lambda: "line of text " * 600))
                sim.script(Call(name), Call(name), "Done.")
                session.run("Go on.")
                session.retract(name)
        return session.cost

    tools = [stub_tools.test]
    run_with_tool_changes(create_recorded_session(source, system=SYSTEM, tools=tools, strategy="resend"))
    for ranked in rank_report(audit_files(record_path)).models:
        sim.reset()
        cost = run_with_tool_changes(create_session(ranked.name, system=SYSTEM, tools=tools))
        assert ranked.cost.low <= cost <= ranked.cost.high, ranked.name


def test_two_sessions_stay_two_conversations(run_session, record_path):
    run_session(topic="rivers")
    run_session(topic="lakes")
    assert audit_files(record_path).conversation_count == 2


def test_a_label_listed_in_every_prompt_does_not_merge_conversations(create_recorded_session, sim, record_path):
    for index in range(3):
        sim.script("positive")
        create_recorded_session(OPUS).run(f"Classify review {index} as one of:\npositive\nnegative")
    assert audit_files(record_path).conversation_count == 3


@pytest.mark.parametrize("has_content", [True, False])
def test_spans_from_the_library_give_the_sessions_cost(run_session, exporter, write_log, monkeypatch, has_content):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", str(has_content))
    cost = run_session()
    path = write_log(*(json.loads(span.to_json()) for span in exporter.get_finished_spans()))
    assert compute_cost_per_conversation(path) == pytest.approx(cost, rel=0.02)


def test_spans_from_0_2_0_give_the_sessions_cost():
    path = ROOT / "tests/fixtures/logs/harness-0.2.0-spans.jsonl"
    spans = [json.loads(line) for line in path.read_text().splitlines()]
    cost = sum(span["attributes"].get("harness.cost_usd", 0) for span in spans if span["name"].startswith("chat"))
    assert compute_cost_per_conversation(path) == pytest.approx(cost, rel=0.02)


def test_requests_with_previous_response_id_continue_their_conversation(write_log):
    entries = []
    for index in range(5):
        request = {"model": "gpt-6.2-sol", "input": f"Step {index}. " * 200}
        if index:
            request["previous_response_id"] = f"resp_{index - 1}"
        usage = {"input_tokens": 600 * (index + 1), "output_tokens": 1}
        response = {"id": f"resp_{index}", "status": "completed", "output": [], "usage": usage}
        entries.append({"request": request, "response": response})
    assert [each.totals.request_count for each in audit_files(write_log(entries)).list_conversations()] == [5]


def build_request(first_step, last_step, system):
    messages = []
    for step in range(first_step, last_step + 1):
        messages += [{"role": "user", "content": f"{step} text " * 900}, {"role": "assistant", "content": f"{step}."}]
    return {"model": OPUS, "system": system, "messages": messages[:-1]}


def test_a_trimmed_history_is_one_conversation(write_log):
    path = write_log([build_request(step, step + 3, SYSTEM) for step in range(3)])
    assert audit_files(path).conversation_count == 1


def test_a_changed_system_prompt_is_one_conversation(write_log):
    path = write_log([build_request(0, step, f"It is {step} o'clock.") for step in range(2)])
    assert audit_files(path).conversation_count == 1
