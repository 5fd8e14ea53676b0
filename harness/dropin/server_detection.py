"""Identifies a self-hosted server from its responses, and detects the quirks of its version and chat template."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from harness.dropin import credentials
from harness.dropin.caching import SynchronizedLRUCache
from harness.dropin.endpoints import MAX_CACHED_ENDPOINTS, ModelEndpoint
from harness.model.content import JSON
from harness.providers.endpoint_memory import EndpointMemory
from harness.providers.splicer import JsonPoster, Splicer

log = logging.getLogger("harness")

DETECTION_TIMEOUT_SECONDS = 5
RETRY_DELAY_SECONDS = 60
"""The time after a failed detection during which requests are planned without its result."""
_BODY_HEADERS = ("content-length", "content-encoding", "transfer-encoding")


class ServerDetector:
    """The platform of each origin that has named its server, and the quirks of each endpoint. It is thread-safe."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._platforms: SynchronizedLRUCache[str | None] = SynchronizedLRUCache(MAX_CACHED_ENDPOINTS)
        self._results = EndpointMemory(clock=clock)
        self._failures = EndpointMemory(seconds=RETRY_DELAY_SECONDS, clock=clock)

    def identify_platform(self, splicer: Splicer, url: str, response_headers: Mapping[str, str]) -> None:
        """Record the platform that the `response_headers` of a successful request to `url` identify, if any."""
        self._platforms.put((splicer, credentials.get_origin(url)), splicer.identify_platform(response_headers))

    def get_platform(self, splicer: Splicer, origin: str) -> str | None:
        """Return the platform that the latest response from `origin` identified, or None."""
        return self._platforms.get((splicer, origin))

    def get_quirks(self, key: bytes) -> JSON | None:
        """Return the quirks of the endpoint with `key`, or None if they must be detected."""
        quirks = self._results.get_detected_quirks(key)
        return self._failures.get_detected_quirks(key) if quirks is None else quirks

    def detect_quirks(self, key: bytes, endpoint: ModelEndpoint, url: str, post_json: JsonPoster) -> None:
        """Detect and record the quirks of `endpoint`, which serves `url` and has `key`. This never raises."""
        try:
            quirks = endpoint.splicer.detect_quirks(url, endpoint.settings.model, post_json)
        except Exception as error:  # The request that follows reports an outage.
            log.info("Cannot detect the capabilities of %s: %s", credentials.get_origin(url), type(error).__name__)
            self._failures.record_detected_quirks(key, {})
        else:
            self._results.record_detected_quirks(key, quirks)


def create_json_poster(library: Any, client_request: Any, send_request: Callable[[Any], Any]) -> JsonPoster:
    """Return a function that posts with the headers of `client_request`, through the client's own `send_request`."""
    headers = {name: value for name, value in client_request.headers.items() if name not in _BODY_HEADERS}
    extensions = {**client_request.extensions, "timeout": library.Timeout(DETECTION_TIMEOUT_SECONDS).as_dict()}

    def post_json(url: str, body: JSON) -> tuple[int, bytes]:
        content = msgspec.json.encode(body)
        response = send_request(library.Request("POST", url, headers=headers, content=content, extensions=extensions))
        return response.status_code, response.content

    return post_json
