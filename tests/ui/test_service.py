"""The example web service, tested through HTTP."""

import json

import httpx2
import pytest
from servers import wait_until
from support import get_last_prompt, get_result_texts

from harness import ui
from harness.simulator import Call

BOB = {"authorization": "Bearer b"}
PROMPT = {"threadId": "1", "runId": "1", "messages": [{"id": "prompt-1", "role": "user", "content": "Go."}]}
APPROVAL = {**PROMPT, "resume": [{"interruptId": "call_1", "status": "resolved", "payload": {"approved": True}}]}


@pytest.fixture
def connect_worker(start_worker):
    """Return a function that starts a worker, and returns a client that is authenticated as Ada."""
    clients = []

    def create_client(**arguments):
        url, headers = f"{start_worker(**arguments)}/chats", {"authorization": "Bearer a"}
        clients.append(httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False))
        return clients[-1]

    yield create_client
    for client in clients:
        client.close()


def get_outcome(response):
    return json.loads(response.text.rpartition("\ndata: ")[2].partition("\n")[0])["outcome"]["type"]


def test_a_call_is_approved_once_on_another_worker(connect_worker, sim):
    first, second = connect_worker(), connect_worker()
    sim.script(Call("refund", {"order": 7}, id="call_1"), "It is refunded.")
    first.put("1")
    assert get_outcome(second.post("1/ag-ui", json=PROMPT)) == "interrupt"
    assert get_outcome(first.post("1/ag-ui", json=APPROVAL)) == "success"
    assert get_outcome(second.post("1/ag-ui", json=APPROVAL)) == "success"
    assert get_result_texts(sim) == ["Order 7 of ada is refunded."]
    assert len(sim.exchanges) == 2


def test_a_user_cannot_approve_or_read_another_users_chat(connect_worker, sim):
    client = connect_worker()
    sim.script(Call("refund", {"order": 7}, id="call_1"))
    client.put("1")
    client.post("1/ag-ui", json=PROMPT)
    assert client.get("1/ag-ui", headers=BOB).status_code == 404
    client.put("1", headers=BOB)
    assert client.post("1/ag-ui", json=APPROVAL, headers=BOB).status_code == 400
    assert len(client.get("1/ag-ui").json()["interrupts"]) == 1


def test_a_restricted_tool_is_not_shown_to_another_user(connect_worker, sim):
    client = connect_worker()
    client.put("1", headers=BOB)
    client.post("1/ag-ui", json=PROMPT, headers=BOB)
    assert get_last_prompt(sim).visible == {"track_parcel"}


def test_the_ai_sdk_reads_the_same_chat(connect_worker, sim):
    client = connect_worker()
    sim.script("Hello.")
    client.put("1")
    client.post("1/ai-sdk", json={"messages": [{"id": "1", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}]})
    assert [message["parts"][-1]["text"] for message in client.get("1/ai-sdk").json()["messages"]] == ["Hi", "Hello."]


def test_each_error_has_its_http_status(connect_worker):
    client = connect_worker()
    assert client.get("1/ag-ui", headers={"authorization": "Bearer wrong"}).status_code == 401
    assert client.post("1/ag-ui", json=PROMPT).status_code == 404
    assert client.put("1").status_code == 204
    assert client.put("1").status_code == 409
    assert client.put("x" * 300).status_code == 400
    assert client.post("1/ag-ui", content=b"{").status_code == 400
    assert client.post("1/ag-ui", content=b" " * (ui.MAX_BODY_BYTES + 1)).status_code == 413
    assert client.delete("1").status_code == 204
    assert client.delete("1").status_code == 404


def test_a_run_is_readable_and_survives_a_disconnect(connect_worker, sim, stub_tools, slow_tool):
    first, second = (connect_worker(tools=[slow_tool.tool]) for _ in range(2))
    sim.script(Call("track_parcel"), "Tomorrow.")
    first.put("1")
    with first.stream("POST", "1/ag-ui", json=PROMPT) as response:
        wait_until(lambda: stub_tools.executed, "the call has started")
        assert ": keep-alive" in response.iter_lines()
    assert second.get("1/ag-ui").json()["running"] is True
    assert second.post("1/ag-ui", json=PROMPT).status_code == 409

    slow_tool.may_finish.set()
    wait_until(lambda: not second.get("1/ag-ui").json()["running"], "the run has ended")
    assert second.get("1/ag-ui").json()["messages"][-1]["content"] == "Tomorrow."


def test_only_the_user_and_the_worker_of_a_run_can_stop_it(connect_worker, sim, stub_tools, slow_tool):
    first, second = (connect_worker(tools=[slow_tool.tool]) for _ in range(2))
    sim.script(Call("track_parcel"))
    first.put("1")
    with first.stream("POST", "1/ag-ui", json=PROMPT) as response:
        wait_until(lambda: stub_tools.executed, "the call has started")
        assert first.post("1/stop", headers=BOB).status_code == 404
        assert second.post("1/stop").status_code == 421
        assert first.post("1/stop").status_code == 204
        slow_tool.may_finish.set()
        response.read()
    assert get_outcome(response) == "cancelled"
    assert len(sim.exchanges) == 1
