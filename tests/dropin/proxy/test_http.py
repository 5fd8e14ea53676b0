"""The proxy as an HTTP intermediary: headers, encodings, upgrades and signatures."""

import gzip
import json
import sys

import pytest
from dropin.helpers import read_records
from dropin.proxy.helpers import CACHEABLE_REQUEST, REQUEST

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

REPLY = {"content": [], "stop_reason": "end_turn", "usage": {"input_tokens": 7, "output_tokens": 1}}
SIGNATURE = {"authorization": "AWS4-HMAC-SHA256 Credential=dummy, SignedHeaders=host, Signature=0"}


def test_fields_that_connection_names_are_dropped_in_both_directions(upstream, direct_client):
    upstream.headers = {"Connection": "X-Hop", "X-Hop": "1", "X-End": "1"}
    response = direct_client.post(
        "/v1/messages", json=REQUEST, headers={"connection": "a, X-Hop", "x-hop": "1", "x-end": "1"}
    )
    for headers in (upstream.request_headers[0], response.headers):
        assert "x-hop" not in headers
        assert "x-end" in headers


@pytest.mark.parametrize(
    ("accepted", "expected"), [("compress, GZIP;q=0.5, *", "GZIP;q=0.5"), ("compress", "identity"), ("", "identity")]
)
def test_only_decodable_encodings_are_accepted(upstream, direct_client, accepted, expected):
    direct_client.post("/v1/messages", json=REQUEST, headers={"accept-encoding": accepted})
    assert upstream.request_headers[0]["accept-encoding"] == expected


@pytest.mark.parametrize(("encoding", "usage_is_known"), [("gzip", True), ("compress", False)])
def test_a_body_is_forwarded_with_its_encoding(upstream, direct_client, tmp_path, encoding, usage_is_known):
    upstream.body = gzip.compress(json.dumps(REPLY).encode())
    upstream.headers = {"content-encoding": encoding, "content-length": str(len(upstream.body))}
    with direct_client.stream("POST", "/v1/messages", json=REQUEST) as response:
        assert response.headers["content-encoding"] == encoding
        assert b"".join(response.iter_raw()) == upstream.body
    assert bool(read_records(tmp_path / "record.jsonl")[0]["usage"]) == usage_is_known


@pytest.mark.parametrize(("protocol", "status"), [("WebSocket", 426), ("h2c", 200)])
def test_only_a_websocket_upgrade_is_rejected(direct_client, protocol, status):
    assert (
        direct_client.get("/v1/responses", headers={"connection": "upgrade", "upgrade": protocol}).status_code == status
    )


def test_a_request_that_offers_an_h2c_upgrade_keeps_its_body(upstream, direct_client):
    direct_client.post("/v1/files", content=b"body", headers={"connection": "upgrade", "upgrade": "h2c"})
    assert upstream.request_bodies == [b"body"]


def test_a_rejected_signature_is_explained(upstream, direct_client):
    assert direct_client.post("/model/any/invoke", json=REQUEST, headers=SIGNATURE).status_code == 200
    upstream.status = 403
    response = direct_client.post("/model/any/invoke", json=REQUEST, headers=SIGNATURE)
    assert response.status_code == 403
    assert "signature covers its Host header" in response.json()["error"]["message"]


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_a_compressed_request_is_optimized(sim, start_proxy, plain_client, encoding, compress):
    body = compress(json.dumps(CACHEABLE_REQUEST).encode())
    url = f"{start_proxy(sim.url).url}/v1/messages"
    plain_client.post(url, json=CACHEABLE_REQUEST)
    response = plain_client.post(url, content=body, headers={"content-encoding": encoding})
    assert response.status_code == 200
    assert sim.exchanges[1].usage.cache_write > 0


def test_an_unchanged_request_stays_compressed(upstream, direct_client):
    body = zstd.compress(json.dumps(REQUEST).encode())
    direct_client.post("/v1/messages", content=body, headers={"content-encoding": "zstd"})
    assert upstream.request_headers[0]["content-encoding"] == "zstd"
    assert upstream.request_bodies == [body]
