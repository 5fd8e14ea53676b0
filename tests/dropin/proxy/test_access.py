"""The access token, the Host header and the listening address."""

import logging

import pytest
from dropin.proxy.helpers import REQUEST, TOKEN, stop_proxy

from harness import ConfigError
from harness.dropin.proxy.access import AccessPolicy, parse_listen_address
from harness.dropin.proxy.asgi import ProxyError
from harness.simulator import Call


def test_each_sdk_can_send_the_token_in_its_base_url(sim, create_agent, start_proxy):
    url = start_proxy(sim.url, token=TOKEN).url
    sim.respond = lambda prompt: Call("read")
    for kind in ("opus", "gpt", "chat", "gemini", "generate"):
        agent = create_agent(kind)
        agent.connect(f"{url}/harness-token/{TOKEN}", None)
        assert agent.run_step(["read"], "Begin.", stream=True) == ["read"], kind


def test_the_token_is_not_forwarded_logged_or_recorded(upstream, start_proxy, plain_client, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "harness")
    server = start_proxy(upstream.url, token=TOKEN)
    for prefix, headers in [
        (f"/harness-token/{TOKEN}", {"referer": f"http://harness/harness-token/{TOKEN}/"}),
        ("", {"X-Harness-Token": TOKEN}),
        ("", {"authorization": f"Bearer {TOKEN}"}),
    ]:
        plain_client.post(
            f"{server.url}{prefix}/v1/messages", json=REQUEST, headers={"host": "harness:8643", **headers}
        ).raise_for_status()
    misplaced = plain_client.get(f"{server.url}/v1/models?key={TOKEN}", headers={"x-harness-token": TOKEN})
    stop_proxy(server)
    assert misplaced.status_code == 400
    assert upstream.request_targets == ["/v1/messages"] * 3
    assert TOKEN not in "".join(map(str, upstream.request_headers))
    assert TOKEN not in caplog.text
    assert TOKEN not in (tmp_path / "record.jsonl").read_text()


def test_a_request_without_the_token_is_rejected(upstream, start_proxy, plain_client, caplog):
    server = start_proxy(upstream.url, token=TOKEN)
    for path, headers in [
        ("/v1/messages", {}),
        ("/metrics", {}),
        (f"/harness-token/{TOKEN[:-1]}/v1/messages", {}),
        ("/v1/messages", {"x-harness-token": f"{TOKEN}é".encode()}),
    ]:
        response = plain_client.post(server.url + path, content=b" " * 2**21, headers=headers)
        assert response.status_code == 401, path
    stop_proxy(server)
    assert upstream.request_targets == []
    assert TOKEN[:-1] not in caplog.text


def test_a_health_check_needs_no_token(upstream, start_proxy, plain_client):
    response = plain_client.get(f"{start_proxy(upstream.url, token=TOKEN).url}/healthz", headers={"host": "pod:8643"})
    assert response.text == "ok\n"


def test_the_token_of_an_upstream_proxy_is_redacted(upstream, start_proxy, plain_client, tmp_path, caplog):
    caplog.set_level(logging.INFO, "harness")
    server = start_proxy(f"{upstream.url}/harness-token/{TOKEN}")
    plain_client.post(f"{server.url}/v1/messages", json=REQUEST)
    stop_proxy(server)
    assert upstream.request_targets == [f"/harness-token/{TOKEN}/v1/messages"]
    assert TOKEN not in caplog.text
    assert TOKEN not in (tmp_path / "record.jsonl").read_text()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_an_address_other_than_loopback_requires_a_token(host):
    assert str(parse_listen_address(host, TOKEN)) == host
    with pytest.raises(ConfigError, match="HARNESS_PROXY_TOKEN"):
        parse_listen_address(host, None)


@pytest.mark.parametrize("host", ["", "example.com", "127.0.0.1:8643"])
def test_a_host_that_is_not_an_address_is_rejected(host):
    with pytest.raises(ConfigError, match="IP address"):
        parse_listen_address(host, TOKEN)


@pytest.mark.parametrize("token", ["", "short", "with/slash-0123456789", "x" * 513])
def test_an_invalid_token_is_rejected(token):
    with pytest.raises(ConfigError, match="16 to 512"):
        AccessPolicy(token)


def test_without_a_token_only_a_loopback_host_header_is_authorized():
    policy = AccessPolicy(None)
    for host in ("LocalHost:8643", "127.0.0.2", "[::1]:8643"):
        policy.authorize_request("", {"host": host})
    for host in ("harness:8643", "127.0.0.1.example.com", "localhost:1:2", ""):
        with pytest.raises(ProxyError, match="Host header"):
            policy.authorize_request("", {"host": host})
