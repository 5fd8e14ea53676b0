"""After a vendor rejects a request for its content or its size, the session can continue."""

import json

import pytest
from raw_server import RawResponse
from support import CHAT, FABLE, GPT, OPUS, PNG, collect_events, get_last_body_text

from harness import ContextWindowError, MediaError, RefusalError, RequestError, Retry, Session
from harness.simulator import Fault, Reply

CHAT_REPLY = RawResponse(200, {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]})
CLAUDE_USAGE = {"input_tokens": 9, "output_tokens": 2}
CLAUDE_REPLY = RawResponse(
    200, {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn", "usage": CLAUDE_USAGE}
)


def build_error(message, code=None, status=400):
    return RawResponse(status, {"error": {"message": message, "code": code}})


def reject_requests_with(server, text, error):
    server.response = lambda body: error if text in json.dumps(body) else CHAT_REPLY


@pytest.mark.parametrize(
    "error",
    [
        build_error("Filtered.", "content_filter"),
        build_error("Flagged.", "bio_policy"),
        build_error("Flagged.", "misalignment_policy_violation"),
        build_error("Rejected.", "content_policy_violation"),
        build_error("Sensitive content.", "1301"),
        build_error("Invalid prompt: it may violate our usage policy.", "invalid_prompt"),
        build_error("Output blocked by content filtering policy"),
        build_error("The response was filtered due to the prompt triggering a policy.", "400"),
    ],
)
def test_new_prompt_replaces_a_blocked_prompt(server, error):
    reject_requests_with(server, "forbidden", error)
    with Session(CHAT, base_url=server.url) as session:
        with pytest.raises(RefusalError) as raised:
            session.run("forbidden")
        assert raised.value.status == 400
        assert session.run("Hello.").text == "Done."


def test_rewind_removes_a_prompt_that_was_rejected_for_an_unknown_reason(server):
    reject_requests_with(server, "forbidden", build_error("No."))
    with Session(CHAT, base_url=server.url) as session:
        with pytest.raises(RequestError):
            session.run("forbidden")
        session.rewind(-1)
        assert session.run("Hello.").text == "Done."


@pytest.mark.parametrize(
    "error",
    [
        build_error("You passed 9001 input tokens. However, the model's context length is only 9000 tokens"),
        build_error("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097", status=422),
        build_error("Prompt exceeds max length"),
        build_error("A localized message.", "1261"),
        build_error("tokens in request more than max tokens allowed", "1210"),
        build_error("Too much media: 0 document pages + 101 images > 100"),
        build_error("messages.1.content.0.image.source.base64.data: exceed max allowed size for many-image requests"),
        build_error("request contains 52 images, exceeding the maximum of 50 allowed per request"),
        RawResponse(413, "<html>413 Request Entity Too Large</html>"),
    ],
)
def test_limit_on_the_whole_request_is_a_context_window_error(server, error):
    server.response = error
    with Session(CHAT, base_url=server.url) as session, pytest.raises(ContextWindowError):
        session.run("Hello.")


@pytest.mark.parametrize("message", ["Too much media: 1 images > 0", "m is not a multimodal model"])
def test_auto_compact_removes_rejected_media_from_the_history(server, message):
    server.response = CHAT_REPLY
    with Session(CHAT, base_url=server.url, auto_compact=True) as session:
        session.run(["Look.", PNG])
        reject_requests_with(server, PNG.data, build_error(message))
        assert session.run("Continue.").text == "Done."


def test_compact_removes_rejected_media_from_the_history(server):
    server.response = CHAT_REPLY
    with Session(CHAT, base_url=server.url) as session:
        session.run(["Look.", PNG])
        reject_requests_with(server, PNG.data, build_error("m is not a multimodal model"))
        with pytest.raises(MediaError, match=r"compact\(\)"):
            session.run("Continue.")
        session.compact()
        assert session.run().text == "Done."


def test_auto_compact_does_not_run_for_rejected_media_in_the_new_prompt(server):
    reject_requests_with(server, PNG.data, build_error("Could not process image"))
    with Session(CHAT, base_url=server.url, auto_compact=True) as session:
        session.run("Hello.")
        with pytest.raises(MediaError):
            session.run(["Look.", PNG])
    assert len(server.requests) == 2


def test_stream_emits_retry_event_before_compacting_after_an_overflow(create_session, sim):
    create_session.refusals_expected = True
    session = create_session(OPUS, auto_compact=True)
    session.run("Hello.")
    sim.script(Fault(400, "prompt is too long"))
    assert sum(isinstance(event, Retry) for event in collect_events(session, "Continue.")) == 1


def test_unnamed_rejected_beta_disables_only_the_feature_that_needs_it(server, stub_tools):
    def respond(body):
        is_rejected = "clear-at" in server.requests[-1].headers.get("anthropic-beta", "")
        return RawResponse(400, {"message": "invalid beta flag"}) if is_rejected else CLAUDE_REPLY

    server.response = respond
    connection = {"base_url": server.url, "api_key": "dummy", "platform": "direct"}
    with Session(OPUS, tools=[stub_tools.read, stub_tools.write], offered=["read"], **connection) as session:
        session.remind("Be brief.")
        assert session.run("Hello.").text == "Done."
        assert "Not using 'turn_scoped'" in session.explain()
        assert session.explain().count("Not using") == 1


@pytest.mark.parametrize(
    ("model", "message", "field"),
    [
        (OPUS, "messages.1.content.0: Invalid `signature` in `thinking` block", '"signature"'),
        (FABLE, "messages.1.content.0: Invalid `signature` in `thinking` block", '"signature"'),
        (FABLE, "The block is bound to a different conversation.", '"signature"'),
        (GPT, "The encrypted content for item rs_1 could not be verified.", '"encrypted_content"'),
    ],
)
def test_rejected_reasoning_is_omitted_from_the_next_request(create_session, sim, model, message, field):
    create_session.refusals_expected = True
    sim.script(Reply("Hello.", thinking="A greeting."), Fault(400, message), "Done.")
    session = create_session(model)
    session.run("Hello.")
    assert session.run("Continue.").text == "Done."
    assert field in json.dumps(sim.exchanges[-2].prompt.body)
    assert field not in get_last_body_text(sim)
