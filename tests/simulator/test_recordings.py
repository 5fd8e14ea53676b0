"""The simulator against traffic that other projects recorded from the live APIs. Run with -s for the figures."""

import json
import re
from statistics import median

import httpx2
import pytest
from support import DATA_DIRECTORY, needs_data

from harness.simulator import Call, Reply

pytestmark = needs_data

# The recorders stripped most beta headers, so these are sent with every request.
HEADERS = {"anthropic-beta": "mid-conversation-tool-changes-2026-07-01,mcp-client-2025-04-04"}
UNSUPPORTED_PATH_PATTERN = re.compile(r"cachedContents|/compact")
# Matches the recorded 400s that are unrelated to tools, history or caching.
UNRELATED_ERROR_PATTERN = re.compile(r"temperature|API key|does not exist|Web search options|does not support 'system'")
INPUT_TOKEN_FIELDS = (
    *("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    *("prompt_tokens", "promptTokenCount", "total_input_tokens"),
)
# The APIs with server-side history: the request field that references it, and the response field with the output.
STATEFUL_APIS = {
    "openai-responses": ("previous_response_id", "output"),
    "gemini-interactions": ("previous_interaction_id", "steps"),
}


def parse_documents(exchange):
    """Return each JSON document in a recorded response."""
    lines = exchange.get("sse", "").splitlines()
    documents = (
        [json.loads(line[5:]) for line in lines if re.match(r"data: ?\{", line)] or exchange.get("response") or []
    )
    if not isinstance(documents, list):
        documents = [documents]
    return [
        document.get("response") or document.get("message") or document.get("interaction") or document
        for document in documents
    ]


def get_input_tokens(exchange):
    for document in parse_documents(exchange):
        usage = document.get("usage") or document.get("usageMetadata") or {}
        if total := sum(usage.get(name) or 0 for name in INPUT_TOKEN_FIELDS):
            return total
    return None


def build_matching_reply(items):
    """Return a reply with the recorded calls, so that the results in the next request match stored calls."""
    calls = [item for item in items if item["type"] == "function_call"]
    return Reply("Noted.", [Call(call["name"], call["arguments"], call.get("call_id", call["id"])) for call in calls])


def replay_recordings(sim, directory_name):
    """Yield each recorded exchange with the simulator's response to its request."""
    previous_field, reply_field = STATEFUL_APIS.get(directory_name, (None, None))
    with httpx2.Client(base_url=sim.url, headers=HEADERS, trust_env=False) as client:
        for file in sorted((DATA_DIRECTORY / "recordings" / directory_name).glob("*.json")):
            simulated_ids = {}
            for index, exchange in enumerate(json.loads(file.read_bytes())["exchanges"]):
                if UNSUPPORTED_PATH_PATTERN.search(exchange["path"]) or not exchange.get("request"):
                    continue
                body = json.loads(json.dumps(exchange["request"]).replace("<MASSIVE_TEXT>", "word " * 200_000))
                recorded = (parse_documents(exchange) or [{}])[-1]
                if previous_field:
                    body["stream"] = False
                    if body.get(previous_field) in simulated_ids:
                        body[previous_field] = simulated_ids[body[previous_field]]
                    reply = build_matching_reply(recorded.get(reply_field, ()))
                    sim.respond = lambda prompt, reply=reply: reply
                response = client.post(exchange["path"], json=body)
                if previous_field and "id" in recorded and response.is_success:
                    simulated_ids[recorded["id"]] = response.json().get("id")
                yield f"{file.stem}#{index}", exchange, response


def is_same_rejection(response, message):
    message_prefix = re.sub(r"^\S+: |\d+", "", message)[:30]
    return response.status_code == 400 and message_prefix in re.sub(r"\d+", "", response.json()["error"]["message"])


# The token rule was tuned on the first four directories. The last is held out.
@pytest.mark.parametrize(
    ("directory_name", "max_error"),
    [
        ("anthropic", 0.1),
        ("openai-responses", 0.15),
        ("openai-chat", 0.15),
        ("gemini", 0.15),
        ("gemini-interactions", 0.15),
    ],
)
def test_statuses_and_token_counts_match_the_recordings(sim, directory_name, max_error):
    mismatches, relative_errors, accepted_count, rejected_count = [], [], 0, 0
    for name, exchange, response in replay_recordings(sim, directory_name):
        if exchange["status"] == 200:
            accepted_count += 1
            if response.status_code != 200:
                mismatches.append(f"{name} was rejected: {response.text}")
            elif recorded := get_input_tokens(exchange):
                counted = sim.exchanges[-1].prompt.tokens if sim.exchanges else response.json()["input_tokens"]
                relative_errors.append(abs(counted - recorded) / recorded)
        elif exchange["status"] == 400 and not UNRELATED_ERROR_PATTERN.search(
            message := exchange["response"]["error"]["message"]
        ):
            rejected_count += 1
            if not is_same_rejection(response, message):
                mismatches.append(f"{name} should be rejected with {message!r}, not {response.text[:200]}")
        sim.exchanges.clear()
    print(
        f"\n{directory_name}: {accepted_count} 200s, {rejected_count} 400s, "
        f"median token error {median(relative_errors):.1%} of {len(relative_errors)}"
    )
    assert not mismatches, "\n".join(mismatches)
    assert median(relative_errors) <= max_error
