"""Sessions in one process share connections, and nothing else."""

import asyncio
import gc
import socket

import pytest
from raw_server import RawResponse
from support import OPUS, every_adapter

from harness import AsyncSession, RequestError, Session
from harness.adapters.http.shared_clients import MAX_LEASES_PER_CLIENT


@pytest.fixture
def sockets(sim, monkeypatch):
    """The sockets that connect to the simulator."""
    connected = []
    connect = socket.socket.connect

    def record_connection(self, address):
        if sim.url.endswith(f":{address[1]}"):
            connected.append(self)
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", record_connection)
    return connected


def count_open_sockets(sockets):
    return sum(connection.fileno() != -1 for connection in sockets)


async def run_async_session(sim, model, streams=False):
    async with AsyncSession(model, **sim.connection) as session:
        return [event async for event in session.stream("Hello.")] if streams else await session.run("Hello.")


@every_adapter
@pytest.mark.parametrize("streams", [False, True])
def test_successive_sessions_use_one_connection(sim, sockets, model, streams):
    for _ in range(3):
        with Session(model, **sim.connection) as session:
            list(session.stream("Hello.")) if streams else session.run("Hello.")
    assert len(sockets) == 1


@every_adapter
@pytest.mark.parametrize("streams", [False, True])
def test_successive_async_sessions_use_one_connection(sim, sockets, model, streams):
    async def run_sessions():
        for _ in range(3):
            await run_async_session(sim, model, streams)

    asyncio.run(run_sessions())
    assert len(sockets) == 1


def test_connections_are_closed_with_their_event_loop(sim, sockets):
    for _ in range(2):
        asyncio.run(run_async_session(sim, OPUS))
    assert len(sockets) == 2
    assert count_open_sockets(sockets) == 0


def test_the_connections_of_a_burst_of_sessions_are_closed_afterwards(sim, sockets):
    async def run_burst():
        sessions = [AsyncSession(OPUS, **sim.connection) for _ in range(3 * MAX_LEASES_PER_CLIENT)]
        for session in sessions:
            await session.run("Hello.")
        assert len(sockets) >= 3
        for session in sessions:
            await session.close()
        gc.collect()
        for _ in range(100):  # The event loop closes the clients in tasks.
            await asyncio.sleep(0)
        assert count_open_sockets(sockets) <= 1

    asyncio.run(run_burst())


def test_blocking_sessions_that_are_open_together_use_one_connection(sim, sockets):
    for session in [Session(OPUS, **sim.connection) for _ in range(2 * MAX_LEASES_PER_CLIENT)]:
        session.run("Hello.")
    assert len(sockets) == 1


@every_adapter
def test_a_session_sends_neither_the_key_nor_the_cookie_of_another(server, model):
    server.response = RawResponse(headers={"set-cookie": "account=first"})
    for api_key in ("first", "second"):
        with pytest.raises(RequestError):
            Session(model, base_url=server.url, api_key=api_key).run("Hello.")
    assert "first" not in str(server.requests[-1].headers)
