"""The drop-in's entry point, independent of any HTTP library: the state that all of its requests share."""

import os
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, get_args
from urllib.parse import urlsplit

from harness.dropin.endpoints import EndpointResolver
from harness.dropin.recorder import RequestRecorder
from harness.dropin.relay import RequestRelay
from harness.dropin.request_parser import ClientRequestParser
from harness.dropin.request_writer import UpstreamRequest
from harness.dropin.server_detection import ServerDetector
from harness.dropin.state import OptimizerState
from harness.dropin.stats import OptimizerStats
from harness.dropin.system_planner import MoveSystemMode
from harness.model.errors import ConfigError, format_choice_hint
from harness.providers.endpoint_memory import EndpointMemory

if TYPE_CHECKING:
    from harness.stores.store import Store

RELAY_OBSERVER: ContextVar[Callable[[RequestRelay], None] | None] = ContextVar("relay_observer", default=None)
"""Called with each relay that is created in the current context. The proxy reports each request's outcome from it."""


class RequestOptimizer:
    """Optimizes the requests of any number of conversations. It is thread-safe.

    Args:
        platform: The platform whose rules the endpoint follows, such as "direct" for a gateway that forwards requests
            unchanged. If None, the host determines it.
        record: The path of a JSON Lines file to which each request is appended.
        store: A `Store`, or its URL, in which processes share the state. If None, it is kept in memory.
        mend: Whether to rewrite requests. If False, they are only counted and recorded.
        move_system: The varying text of a system prompt that may be moved after the cached prefix. "auto" moves
            paragraphs where they keep system authority, and elsewhere only lines in which a date, time or number
            varies. "all" moves paragraphs there too. "none" moves nothing.
        clock: Returns the current Unix time in seconds.

    Raises:
        ConfigError: `platform` or `move_system` is unknown, `record` is not writable, or `store` is not a valid URL.
    """

    def __init__(
        self,
        *,
        platform: str | None = None,
        record: str | os.PathLike[str] | None = None,
        store: "Store | str | None" = None,
        mend: bool = True,
        move_system: MoveSystemMode = "auto",
        clock: Callable[[], float] = time.time,
    ) -> None:
        if move_system not in get_args(MoveSystemMode):
            hint = format_choice_hint(str(move_system), get_args(MoveSystemMode))
            raise ConfigError(f"Unknown move_system {move_system!r}. {hint}")
        if isinstance(store, str):
            from harness.stores.store import Store

            store = Store(store)
        self.is_enabled = mend
        self.move_system = move_system
        self.clock = clock
        self.has_blocking_io = bool(store or record)
        """Whether a relay accesses a file or a database, so that async code must call it in a worker thread."""
        self.tally = OptimizerStats()
        self.endpoints = EndpointResolver(platform)
        self.state = OptimizerState(store)
        self.parser = ClientRequestParser()
        self.capability_cache = EndpointMemory()
        self.servers = ServerDetector(clock)
        self.recorder = RequestRecorder(record) if record else None

    def is_model_request(self, method: str, path: str) -> bool:
        """Return whether `method` and `path` request a model response. Other requests need no relay."""
        return method == "POST" and self.endpoints.find_splicer(path) is not None

    def create_relay(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> RequestRelay:
        """Plan the first attempt of the client's request, and return the relay that manages its attempts."""
        splicer = self.endpoints.find_splicer(urlsplit(url).path) if method == "POST" else None
        relay = RequestRelay(
            self, splicer, url, UpstreamRequest({name.lower(): value for name, value in headers.items()}, body)
        )
        if observe_relay := RELAY_OBSERVER.get():
            observe_relay(relay)
        return relay
