"""A multi-tenant support service. Any worker can serve any chat, since the conversations are in a store.

STORE_URL=postgresql://... SERVICE_TOKENS='{"a-long-token": "ada"}' uvicorn app:app --workers 2
"""

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles

import harness
from harness import AsyncSession, Context, Store, Tool, tool, ui

# The agent


@tool
async def track_parcel(order: int, context: Context[str]) -> str:
    """Ask the carrier for the location of one of the customer's orders."""
    await asyncio.sleep(3)  # This simulates the latency of the carrier's API.
    return f"Order {order} of {context.value} arrives tomorrow."


@tool(approval=True)
def refund(order: int, context: Context[str]) -> str:
    """Refund one of the customer's orders."""
    return f"Order {order} of {context.value} is refunded."


PERMISSIONS = {"refund": {"ada"}}
"""The users of each restricted tool. Replace this with your own authorization."""


def is_permitted(candidate: Tool, user: str) -> bool:
    return candidate.name not in PERMISSIONS or user in PERMISSIONS[candidate.name]


agent: dict[str, Any] = {
    "model": "claude-opus-5",
    "system": "You help the customers of a shop.",
    "tools": [track_parcel, refund],
    "tool_filter": is_permitted,
}

# The server

log = logging.getLogger(__name__)
store = Store(os.environ.get("STORE_URL", "sqlite:///chats.db"), hold=float(os.environ.get("HOLD_SECONDS", 30)))
users = json.loads(os.environ.get("SERVICE_TOKENS", "{}"))
runs: dict[asyncio.Task[None], tuple[str, AsyncSession]] = {}
"""The conversation's name and the session of each run on this worker."""


@contextlib.asynccontextmanager
async def cancel_runs_at_shutdown(app: FastAPI) -> AsyncIterator[None]:
    yield
    for _, session in runs.values():
        session.cancel()
    await asyncio.gather(*runs, return_exceptions=True)


app = FastAPI(lifespan=cancel_runs_at_shutdown)


def authenticate_user(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    """Return the user for a bearer token. Replace this with your own authentication."""
    if credentials.credentials not in users:
        raise HTTPException(401, "Unknown token.")
    return users[credentials.credentials]


User = Annotated[str, Depends(authenticate_user)]


def build_conversation_name(chat: str, user: User) -> str:
    """Prefix the name with the user, so that no user can access another's chat."""
    return f"{user}/{chat}"


Name = Annotated[str, Depends(build_conversation_name)]
Protocol = Literal["ag-ui", "ai-sdk"]


@app.put("/chats/{chat}", status_code=204)
async def create_chat(name: Name, user: User) -> None:
    session = await AsyncSession.acreate(journal=store[name], context=user, **agent)
    await session.close()


@app.delete("/chats/{chat}", status_code=204)
def delete_chat(name: Name) -> None:
    del store[name]


@app.get("/chats/{chat}/{protocol}")
def get_chat(name: Name, protocol: Protocol) -> JSONResponse:
    """Return the chat's history. Reading takes no lease, so this works during a run."""
    conversation = harness.read_conversation(store[name])
    state = ui.export_ag_ui(conversation) if protocol == "ag-ui" else {"messages": ui.export_ai_sdk(conversation)}
    return JSONResponse({**state, "running": conversation.is_running}, headers={"cache-control": "no-store"})


@app.post("/chats/{chat}/stop", status_code=204)
async def stop_run(name: Name) -> None:
    sessions = [session for run_name, session in runs.values() if run_name == name]
    for session in sessions:
        session.cancel()
    if not sessions and (await harness.aread_conversation(store[name])).is_running:
        raise HTTPException(421, "Another worker has the run. Retry on a new connection.", {"connection": "close"})


@app.post("/chats/{chat}/{protocol}")
async def run_chat(name: Name, user: User, protocol: Protocol, request: Request) -> StreamingResponse:
    """Stream a run. It holds the conversation's lease, so a concurrent run gets a 409."""
    body = await read_body(request)
    session = await AsyncSession.aresume(store[name], context=user, **agent)
    try:
        chunks = await asyncio.to_thread(ui.stream_ag_ui if protocol == "ag-ui" else ui.stream_ai_sdk, session, body)
    except BaseException as error:
        await session.close()
        if isinstance(error, harness.ConfigError | harness.LimitError):
            raise HTTPException(400, str(error)) from None
        raise
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(start_run(name, session, chunks), media_type="text/event-stream", headers=headers)


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > ui.MAX_BODY_BYTES:
            raise HTTPException(413, f"The request body exceeds {ui.MAX_BODY_BYTES:,} bytes.")
    return bytes(body)


def start_run(name: str, session: AsyncSession, chunks: AsyncIterator[str]) -> AsyncIterator[str]:
    """Consume `chunks` in a task, so that the run survives a reload. The response ends after the lease is released."""
    queue: asyncio.Queue[str | None] = asyncio.Queue()

    async def fill_queue() -> None:
        async with session:
            async for chunk in chunks:
                queue.put_nowait(chunk)

    async def read_queue() -> AsyncIterator[str]:
        while (chunk := await queue.get()) is not None:
            yield chunk

    task = asyncio.create_task(fill_queue())
    runs[task] = name, session
    task.add_done_callback(runs.pop)
    task.add_done_callback(lambda _: queue.put_nowait(None))
    return read_queue()


STATUSES = {
    harness.ConfigError: 400,
    harness.JournalNotFoundError: 404,
    harness.JournalBusyError: 409,
    harness.JournalExistsError: 409,
    harness.JournalError: 503,
}


@app.exception_handler(harness.HarnessError)
def handle_error(request: Request, error: harness.HarnessError) -> JSONResponse:
    """Return only the error's type. Its message can name the database, so it goes to the log."""
    if type(error) not in STATUSES:
        raise error
    status = STATUSES[type(error)]
    log.log(logging.WARNING if status >= 500 else logging.INFO, "A request was rejected: %s", error)
    return JSONResponse({"detail": type(error).__name__}, status)


app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
