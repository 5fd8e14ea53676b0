"""The HTTP clients after `close()`, across event loops, and under google-genai's async client."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from agents import KEY
from google import genai

from harness.dropin import async_http_client, http_client

REQUEST = {"model": "claude-opus-5", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}


def test_a_client_is_usable_after_each_sdk_client_closes_it(sim):
    client = http_client(verify=False)
    for _ in range(3):
        with anthropic.Anthropic(base_url=sim.url, api_key=KEY, http_client=client, max_retries=0) as sdk:
            sdk.messages.create(**REQUEST)
    assert client.mender.tally.request_count == 3


def test_close_releases_the_connection_only_after_an_open_stream_ends(sim):
    client = http_client(verify=False)
    with client.stream("POST", f"{sim.url}/v1/messages", json={**REQUEST, "stream": True}) as response:
        connection = response.extensions["network_stream"].get_extra_info("socket")
        client.close()
        assert b"message_stop" in response.read()
    assert connection.fileno() == -1


def test_a_hook_assigned_after_construction_is_kept_after_close(sim):
    client, requests = http_client(verify=False), []
    client.event_hooks = {"request": [requests.append]}
    for _ in range(2):
        with client:
            client.post(f"{sim.url}/v1/messages", json=REQUEST)
    assert len(requests) == 2


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("closes", [False, True])
@pytest.mark.parametrize("thread_count", [1, 3])
def test_an_async_client_serves_a_new_event_loop_for_each_request(sim, closes, thread_count):
    client = async_http_client(verify=False)

    async def send_request():
        sdk = openai.AsyncOpenAI(base_url=f"{sim.url}/v1", api_key=KEY, http_client=client, max_retries=0)
        async for _ in await sdk.responses.create(model="gpt-6.2-sol", input="Hi", stream=True):
            pass
        if closes:
            await sdk.close()

    with ThreadPoolExecutor(thread_count) as threads:
        list(threads.map(lambda _: asyncio.run(send_request()), range(6)))
    assert client.mender.tally.request_count == 6


def test_an_async_client_reuses_its_connection_within_an_event_loop(sim):
    async def get_connections():
        async with async_http_client(verify=False) as client:
            responses = [await client.post(f"{sim.url}/v1/messages", json=REQUEST) for _ in range(2)]
        return [response.extensions["network_stream"] for response in responses]

    first, second = asyncio.run(get_connections())
    assert first is second


def test_the_google_genai_options_cover_sync_and_async_callers(sim):
    options = {"httpx_client": http_client(verify=False), "httpx_async_client": async_http_client(verify=False)}
    sdk = genai.Client(api_key=KEY, http_options={"base_url": sim.url, **options})

    async def send_requests():
        async with options["httpx_async_client"]:
            await sdk.aio.models.generate_content(model="gemini-4-hydrogen", contents="Hi")
            await sdk.aio.interactions.create(model="gemini-4-hydrogen", input="Hi")

    with options["httpx_client"]:
        sdk.models.generate_content(model="gemini-4-hydrogen", contents="Hi")
    asyncio.run(send_requests())
    assert options["httpx_client"].mender.tally.request_count == 1
    assert options["httpx_async_client"].mender.tally.request_count == 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_has_its_elapsed_time(sim, client, stream):
    response = client.post(f"{sim.url}/v1/messages", json={**REQUEST, "stream": stream})
    assert response.elapsed.total_seconds() > 0
