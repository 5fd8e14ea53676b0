"""What the real @ag-ui/client and ai packages have on screen, and which calls they run."""

import asyncio
import threading

import httpx2
import pytest
from servers import run_asgi_app, wait_until
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route
from support import LONG_SYSTEM_PROMPT, OPUS, every_adapter, every_appending_model, get_last_prompt, get_result_texts

from harness import AsyncSession, Tool, ToolError, ui
from harness.simulator import Call, Reply, first_difference

REJECTED = "The call was rejected."


class ChatServer:
    """Serves one session. It also relays Claude's streams, to truncate the next one or to stall it at `stall_text`."""

    def __init__(self, sim, protocol):
        self.sim, self.protocol = sim, protocol
        self.session = self.stall_text = None
        self.should_truncate = self.should_cancel = False
        self.app = Starlette(
            routes=[
                Route("/chat", self.get_chat),
                Route("/chat", self.run_chat, methods=["POST"]),
                Route("/v1/messages", self.relay_request, methods=["POST"]),
            ]
        )

    async def get_chat(self, request):
        if self.protocol == "ag-ui":
            return JSONResponse(ui.export_ag_ui(self.session))
        return JSONResponse({"messages": ui.export_ai_sdk(self.session)})

    async def run_chat(self, request):
        stream = ui.stream_ag_ui if self.protocol == "ag-ui" else ui.stream_ai_sdk
        return StreamingResponse(stream(self.session, await request.body()), media_type="text/event-stream")

    async def relay_request(self, request):
        async with httpx2.AsyncClient(base_url=self.sim.url, trust_env=False) as client:
            response = await client.post(request.url.path, content=await request.body(), headers=request.headers)

        async def iter_events():
            for event in response.text.split("\n\n"):
                if self.should_truncate and "message_delta" in event:
                    self.should_truncate = False
                    return
                yield f"{event}\n\n"
                if self.stall_text and self.stall_text in event:
                    if self.should_cancel:
                        asyncio.get_running_loop().call_later(0.2, self.session.cancel)
                    await asyncio.Event().wait()

        return StreamingResponse(iter_events(), media_type="text/event-stream")


@pytest.fixture(params=["ag-ui", "ai-sdk"])
def server(request, sim):
    chat_server = ChatServer(sim, request.param)
    with run_asgi_app(chat_server.app) as chat_server.url:
        yield chat_server


@pytest.fixture
def open_chat(server, node, create_session, stub_tools):
    """Return a function that creates the session, and returns a client whose page lists the tool `highlight`."""

    def open_client(model=OPUS, **options):
        tools = [stub_tools.lookup, stub_tools.create_tool("refund", approval=True)]
        server.session = create_session(model, AsyncSession, **{"tools": tools, **options})
        node.create(server.protocol, {"url": f"{server.url}/chat", "handlers": ["highlight", "set_theme"]})
        node.listTools(["highlight"])
        return node

    return open_client


def build_screen(texts, calls=(), **fields):
    return {
        "texts": texts,
        "calls": list(calls),
        "reasoning": [],
        "approvals": [],
        "executed": [],
        "error": None,
    } | fields


@every_adapter
def test_a_conversation_with_an_approval_and_a_browser_tool(open_chat, sim, model):
    client = open_chat(model)
    sim.script(Reply("Checking.", [Call("highlight", {"order": 7})]), Call("refund", {"order": 7}), "It is refunded.")
    client.send("Refund order 7.")
    assert client.getScreen()["approvals"] == ["refund"]

    client.decide(True)
    assert client.getScreen() == build_screen(
        ["Refund order 7.", "Checking.", "It is refunded."],
        [["highlight", {"order": 7}, "highlight ran"], ["refund", {"order": 7}, "refund done"]],
        executed=["highlight"],
    )
    assert get_result_texts(sim) == ["highlight ran", "refund done"]


@pytest.mark.parametrize("names", [["highlight", "refund", "lookup"], ["lookup", "refund", "highlight"]], ids="-".join)
def test_one_reply_calls_every_kind_of_tool(open_chat, sim, names):
    client = open_chat()
    sim.script(Reply(calls=[Call(name) for name in names]), "Done.")
    client.send("Go.")
    client.decide(True)
    screen = client.getScreen()
    assert screen["texts"] == ["Go.", "Done."]
    assert screen["executed"] == ["highlight"]
    assert sorted(result for _, _, result in screen["calls"]) == ["highlight ran", "lookup done", "refund done"]


def test_a_denied_call_does_not_run(open_chat, sim, stub_tools):
    client = open_chat()
    sim.script(Call("refund"), "Not refunded.")
    client.send("Go.")
    client.decide(False)
    assert client.getScreen() == build_screen(["Go.", "Not refunded."], [["refund", {}, REJECTED]])
    assert stub_tools.executed == []


def test_a_new_prompt_denies_the_pending_call(open_chat, sim, server, stub_tools):
    client = open_chat()
    sim.script(Call("refund"), "Very well.")
    client.send("Go.")
    client.send("Never mind.")
    assert client.getScreen()["texts"] == ["Go.", "Never mind.", "Very well."]
    assert server.session.pending == []
    assert stub_tools.executed == []


def test_a_reloaded_page_shows_the_same_and_can_approve(open_chat, sim):
    client = open_chat()
    sim.script(Reply("Checking.", [Call("lookup")]), Call("highlight"))
    sim.script(Reply(calls=[Call("refund"), Call("lookup")]), "Done.")
    client.send("Go.")
    screen = client.getScreen()
    client.removeReplies()
    client.reload()
    assert client.getScreen() == screen

    client.decide(True)
    assert client.getScreen()["texts"] == ["Go.", "Checking.", "Done."]


@pytest.mark.parametrize("approved", [True, False])
def test_a_sub_agents_call_is_decided_in_the_browser(open_chat, create_session, sim, stub_tools, approved):
    clerk = create_session(OPUS, AsyncSession, tools=[stub_tools.create_tool("pay", approval=True)])
    client = open_chat(tools=[clerk.as_tool("clerk", "Pays.")])
    sim.script(Call("clerk", {"task": "Pay."}), Reply("The clerk's text.", [Call("pay")]), "Handled.", "Done.")
    client.send("Go.")
    assert client.getScreen()["approvals"] == ["pay"]

    client.decide(approved)
    screen = client.getScreen()
    assert screen["texts"] == ["Go.", "Done."]
    assert None not in [result for _, _, result in screen["calls"]]
    assert stub_tools.executed == ["pay"] * approved


@every_appending_model
def test_moving_between_pages_keeps_the_cache(open_chat, sim, server, model):
    client = open_chat(model, system=LONG_SYSTEM_PROMPT)
    for names in (["highlight"], ["set_theme"], ["highlight"], []):
        sim.script(*map(Call, names), "Done.")
        client.listTools(names)
        client.send("Go.")
    prompts = [exchange.prompt for exchange in sim.exchanges]
    assert list(map(first_difference, prompts, prompts[1:])) == [None] * 6
    assert client.getScreen()["executed"] == ["highlight", "set_theme", "highlight"]
    assert server.session.offered == {"lookup", "refund"}


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (Call("set_theme"), {}),
        (Call("highlight", "{not JSON"), {}),
        (Call("highlight"), {"tool_filter": lambda tool, _: tool.name != "highlight"}),
    ],
    ids=["unlisted", "malformed", "filtered"],
)
def test_the_browser_does_not_run_a_rejected_call(open_chat, sim, call, options):
    client = open_chat(**options)
    sim.script(call, "Sorry.")
    client.send("Go.")
    assert client.getScreen() == build_screen(["Go.", "Sorry."])


def test_the_browser_does_not_run_a_call_that_an_earlier_call_retracts(open_chat, sim, server):
    client = open_chat(tools=[Tool("lock", handler=lambda: server.session.retract("highlight"))])
    sim.script(Reply(calls=[Call("lock"), Call("highlight")]), "Sorry.")
    client.send("Go.")
    assert client.getScreen()["executed"] == []


DISCARDED_REPLY = Reply("Discarded text.", [Call("lookup", {"order": 1}), Call("highlight")], "Discarded reasoning.")


def test_a_discarded_reply_is_replaced(open_chat, sim, server):
    client = open_chat(base_url=server.url)
    sim.script(DISCARDED_REPLY, "Kept text.")
    server.should_truncate = True
    client.send("Go.")
    assert client.getScreen() == build_screen(["Go.", "Kept text."])


def test_a_failed_reply_is_removed_and_the_run_can_be_retried(open_chat, sim, server):
    client = open_chat(base_url=server.url, max_retries=0)
    sim.script(DISCARDED_REPLY, "Kept text.")
    server.should_truncate = True
    client.send("Go.")
    assert client.getScreen() == build_screen(["Go."], error="The run failed with ReplyError.")

    client.retry()
    assert client.getScreen() == build_screen(["Go.", "Kept text."])


def test_a_repeated_request_replays_the_stored_replies(open_chat, sim):
    client = open_chat()
    sim.script(Reply("Checking.", [Call("lookup")]), "Done.")
    client.send("Go.")
    screen = client.getScreen()
    client.removeReplies()
    client.retry()
    assert client.getScreen() == screen
    assert len(sim.exchanges) == 2


def test_reasoning_is_streamed(open_chat, sim):
    client = open_chat()
    sim.script(Reply("Yes.", thinking="It seems so."))
    client.send("Go.")
    assert client.getScreen() == build_screen(["Go.", "Yes."], reasoning=["It seems so."])


def test_a_failed_calls_message_stays_on_the_server(open_chat, sim):
    def fail_call():
        raise ToolError("db-7.internal is down.")

    client = open_chat(tools=[Tool("lookup", handler=fail_call)])
    sim.script(Call("lookup"), "Sorry.")
    client.send("Go.")
    assert client.getScreen()["calls"] == [["lookup", {}, "The call failed."]]


def test_the_text_on_screen_is_stored_when_the_client_aborts(open_chat, sim, server):
    client = open_chat(base_url=server.url)
    sim.script("Once upon a time there was a very long story.", "Continued.")
    server.stall_text = "Once"
    client.send("Go.", "Once")
    wait_until(lambda: not server.session.is_running, "the run is cancelled")
    texts = client.getScreen()["texts"]
    assert [message.text for message in server.session.messages] == texts
    assert "story" not in texts[1]

    client.retry()
    assert client.getScreen()["texts"] == texts
    client.send("More.")
    assert client.getScreen()["texts"] == [*texts, "More.", "Continued."]
    assert texts[1].strip() in get_last_prompt(sim).text


def test_a_call_that_is_cancelled_while_it_streams_is_removed(open_chat, sim, server):
    client = open_chat(base_url=server.url)
    sim.script(Reply("Checking.", [Call("lookup", {"query": "A long query. " * 20})]))
    server.stall_text, server.should_cancel = "A long", True
    client.send("Go.")
    assert client.getScreen() == build_screen([message.text for message in server.session.messages])


@pytest.mark.parametrize("server", ["ag-ui"], indirect=True)
def test_an_ag_ui_client_gets_the_messages_that_it_missed_in_order(open_chat, sim):
    client = open_chat()
    sim.script("First answer.", "Second answer.")
    client.send("First.")
    client.removeReplies()
    client.send("Second.")
    assert client.getScreen()["texts"] == ["First.", "First answer.", "Second.", "Second answer."]


def test_keep_alive_comments_are_not_shown(open_chat, sim, slow_tool):
    client = open_chat(tools=[slow_tool.tool])
    sim.script(lambda _: threading.Timer(0.1, slow_tool.may_finish.set).start() or Call("track_parcel"), "Done.")
    client.send("Go.")
    assert client.getScreen() == build_screen(["Go.", "Done."], [["track_parcel", {}, "It arrives tomorrow."]])
