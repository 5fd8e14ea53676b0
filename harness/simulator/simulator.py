"""The simulated endpoint: it parses each request, bills it against the cache and responds from the script."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self

from pydantic_core import from_json, to_json

from .cache import SimulatedCache, SimulatedCacheLookup, SimulatedUsage
from .chat_template import APPLY_TEMPLATE_PATH, apply_template
from .handler import VendorRequestHandler
from .http_response import (
    CONNECTION_DROPPED,
    SimulatedHttpResponse,
    encode_error,
    encode_fault,
    encode_success,
    to_vendor_error,
)
from .ollama import OLLAMA_PATHS, OllamaNativeApi
from .openai.chat_dialects import DIALECTS, SERVER_HEADER, select_dialect
from .prompt import Json, Prompt, compute_digest
from .request import VendorError
from .routes import route_request
from .script import Call, Fault, Reply, SimulatedClock
from .server import BackgroundHttpServer

Outcome = Reply | Fault | Call | str
Responder = Callable[[Prompt], Outcome]

FEATURES = (
    "tool_changes",
    "inline_tools",
    "system_messages",
    "clear_at",
    "defer_loading",
    "betas",
    "auto_cache",
    "diagnostics",
    "additional_tools",
    "allowed_tools",
    "configuration_update",
    "breakpoints",
    "system_input",
    "tool_search",
    "template_tools",
    "tool_grammar",
)
CACHE_FAULTS = ("cache", "mask_cache", "change_cache")
DEFAULT_TEXT = "This is a simulated reply."


@dataclass
class SimulatedExchange:
    """The record of one request and its outcome.

    Attributes:
        prompt: The parsed request.
        time: The time of the request on the simulator's clock, in seconds.
        status: The HTTP status, or 0 if the connection was dropped.
        error: The error message, if the request failed.
        refused: Whether the vendor's validation rejected the request. It is False for an injected `Fault`.
        usage: The billed token counts.
        dropped_reasoning: The number of replayed reasoning items that the vendor discarded.
    """

    prompt: Prompt
    time: float
    status: int = 200
    error: str | None = None
    refused: bool = False
    usage: SimulatedUsage = field(default_factory=SimulatedUsage)
    dropped_reasoning: int = 0


class Simulator:
    """A mock server for the Claude, GPT and Gemini APIs on a loopback port.

    It runs from construction until `close()` or the end of a `with` block.

    Attributes:
        url: The base URL, for any SDK.
        exchanges: The record of each request, in order.
        clock: The clock that determines cache expiry.
        respond: The function that responds when the script is empty.
    """

    def __init__(
        self,
        *,
        respond: Responder | None = None,
        off: Iterable[str] = (),
        ignore: Iterable[str] = (),
        hit_rate: float = 1.0,
        seed: int = 0,
        clock: SimulatedClock | None = None,
        keep: bool = True,
        port: int = 0,
        ollama_context_length: int | None = None,
        chat_server: str | None = None,
    ) -> None:
        """Start the server.

        Args:
            respond: Maps a `Prompt` to a script item when the script is empty. The default returns a fixed text.
            off: The features to reject with a 400.
            ignore: The features to drop silently, and the cache faults to inject.
            hit_rate: The probability of a hit in Gemini's best-effort cache.
            seed: The random seed for those hits.
            clock: The clock. By default, time passes only through `clock.advance`.
            keep: Whether to record requests in `exchanges`.
            port: The TCP port on 127.0.0.1, or 0 for any free port.
            ollama_context_length: If set, also serve Ollama's native API with this context window, in tokens.
            chat_server: The Chat Completions server to simulate for every model, such as "llama-cpp" or "vllm".

        Raises:
            ValueError: `off` or `ignore` contains an unknown feature, or `chat_server` is unknown.
            OSError: `port` cannot be bound.
        """
        self.respond: Responder = respond or (lambda prompt: DEFAULT_TEXT)
        self.chat_server = chat_server
        self.off = off
        self.ignore = ignore
        self.hit_rate = hit_rate
        self.seed = seed
        self.keep = keep
        self.clock = clock or SimulatedClock()
        self.exchanges: list[SimulatedExchange] = []
        self._script_error: BaseException | None = None
        self._ollama = OllamaNativeApi(ollama_context_length) if ollama_context_length else None
        self.reset()
        self._server = BackgroundHttpServer(self._handle_request, port)
        self.url = self._server.url

    @property
    def connection(self) -> dict[str, str]:
        """The keyword arguments that connect a `Session` to this simulator."""
        return {"base_url": self.url, "api_key": "dummy", "platform": "direct"}

    @property
    def chat_server(self) -> str | None:
        """The Chat Completions server that is simulated, or None if each request selects one."""
        return self._chat_server

    @chat_server.setter
    def chat_server(self, name: str | None) -> None:
        if name is not None and name not in DIALECTS:
            raise ValueError(f"Unknown chat_server {name!r}. Choose from: {', '.join(DIALECTS)}.")
        self._chat_server = name

    @property
    def off(self) -> frozenset[str]:
        """The features that are rejected with the vendor's 400."""
        return self._rejected_features

    @off.setter
    def off(self, names: Iterable[str]) -> None:
        self._rejected_features = _validate_features(names, FEATURES)

    @property
    def ignore(self) -> frozenset[str]:
        """The features that are dropped silently, and the injected cache faults."""
        return self._ignored_features

    @ignore.setter
    def ignore(self, names: Iterable[str]) -> None:
        self._ignored_features = _validate_features(names, FEATURES + CACHE_FAULTS)

    def script(self, *items: Outcome | Responder) -> None:
        """Queue the outcomes of the next requests.

        Args:
            *items: For each request, a string, `Call`, `Reply` or `Fault`, or a function that maps the `Prompt` to one.
        """
        self._script.extend(items)

    def reset(self) -> None:
        """Clear the script, `exchanges`, the cache and the stored histories, and restart the sequence of ids."""
        self.exchanges.clear()
        self._script: deque[Outcome | Responder] = deque()
        self._cache = SimulatedCache(self.seed)
        self._stored_histories: OrderedDict[str, list[Json]] = OrderedDict()
        self._reply_count = 0

    def close(self) -> None:
        """Stop the server.

        Raises:
            BaseException: The first exception that `respond` or a function in the script raised, if any.
        """
        self._server.close()
        error, self._script_error = self._script_error, None
        if error:
            raise error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _handle_request(self, path: str, headers: dict[str, str], data: bytes) -> SimulatedHttpResponse:
        if self.chat_server:
            headers.setdefault(SERVER_HEADER, self.chat_server)
        dialect = select_dialect("", headers)
        body = _parse_json_object(data)
        if dialect.has_tool_grammar and path == APPLY_TEMPLATE_PATH:
            response = apply_template(
                body or {}, headers=headers, rejected_features=self.off, ignored_features=self.ignore
            )
        else:
            response = self._handle_api_request(path, headers, body)
        response.headers["server"] = dialect.server_header
        return response

    def _handle_api_request(self, path: str, headers: dict[str, str], body: Json | None) -> SimulatedHttpResponse:
        if self._ollama and path in OLLAMA_PATHS:
            return self._ollama.handle_request(path, body or {})
        handler = route_request(
            path,
            body or {},
            headers=headers,
            rejected_features=self.off,
            ignored_features=self.ignore,
            stored_histories=self._stored_histories,
        )
        if handler is None:
            not_found = {"type": "not_found_error", "message": "No simulated API is here."}
            return SimulatedHttpResponse(404, to_json({"error": not_found}))
        exchange = SimulatedExchange(handler.prompt, self.clock())
        try:
            if body is None:
                raise VendorError("The request body is not a valid JSON object.")
            handler.parse_request()
        except VendorError as error:
            exchange.error = error.message
            exchange.refused = True
            response = encode_error(handler.writer, error)
        else:
            if handler.request.is_token_count:
                return SimulatedHttpResponse(200, to_json(handler.writer.write_token_count()))
            response = self._respond_from_script(handler, exchange)
        exchange.status = response.status
        if self.keep:
            self.exchanges.append(exchange)
        response.headers["request-id"] = response.headers["x-request-id"] = f"req_{handler.writer.id_suffix or 0}"
        response.headers["x-harness-simulated"] = "true"  # A session labels its usage and cost as simulated.
        return response

    def _respond_from_script(self, handler: VendorRequestHandler, exchange: SimulatedExchange) -> SimulatedHttpResponse:
        """Respond to a valid request with the next script item."""
        outcome = Reply() if handler.state.is_prewarm else self._pop_outcome(handler.prompt)
        if isinstance(outcome, Reply):
            return self._generate_response(handler, exchange, outcome)

        exchange.error = to_vendor_error(outcome).message
        if outcome.kind == "drop":
            return SimulatedHttpResponse(CONNECTION_DROPPED)
        if outcome.kind in ("status", "hang"):
            return encode_fault(handler.writer, outcome)
        return self._generate_response(handler, exchange, self._peek_reply(), outcome)

    def _pop_outcome(self, prompt: Prompt) -> Reply | Fault:
        try:
            item = self._script.popleft() if self._script else self.respond
            outcome = item(prompt) if callable(item) else item
            return outcome if isinstance(outcome, Fault) else _to_reply(outcome)
        except BaseException as error:  # `pytest.fail` raises a BaseException that is not an Exception.
            self._script_error = self._script_error or error
            return Fault(400, f"The simulator's script raised {error!r}")

    def _peek_reply(self) -> Reply:
        """Return the next scripted reply for a fault to corrupt. It stays queued, so a retry receives it intact."""
        if self._script and isinstance(self._script[0], Reply | Call | str):
            return _to_reply(self._script[0])
        return Reply(DEFAULT_TEXT)

    def _generate_response(
        self, handler: VendorRequestHandler, exchange: SimulatedExchange, reply: Reply, fault: Fault | None = None
    ) -> SimulatedHttpResponse:
        """Bill the prompt against the cache, and encode `reply` in the vendor's format, corrupted by `fault`."""
        prompt, salt = handler.prompt, self._build_cache_salt(handler)
        lookup = SimulatedCacheLookup(
            self._cache, prompt, handler.model, handler.cache_policy, exchange.time, salt, self.hit_rate
        )
        self._reply_count += 1
        handler.writer.id_suffix = f"{compute_digest((self._reply_count, lookup.prefix_hashes[-1])):014x}"
        exchange.usage = SimulatedUsage(input=prompt.tokens) if "cache" in self.ignore else lookup.compute_usage()
        exchange.dropped_reasoning = len(handler.state.dropped_reasoning)
        self._cache.evict_expired(exchange.time)
        try:
            body = handler.write_response(handler.complete_reply(reply, exchange.usage), exchange.usage, lookup)
        except VendorError as error:
            exchange.error = error.message
            return encode_error(handler.writer, error)
        return encode_success(handler.request, handler.writer, body, fault)

    def _build_cache_salt(self, handler: VendorRequestHandler) -> object:
        """Return the values that partition the cache. The cache faults add the allow-list or the tool changes."""
        allow_list = handler.state.allow_list if "mask_cache" in self.ignore else None
        change_keys = []
        if "change_cache" in self.ignore:
            change_keys = [block.key for block in handler.prompt.blocks if block.kind == "change"]
        shard = handler.state.get_cache_shard(self._reply_count)
        return handler.api_name, handler.request.platform, shard, allow_list, change_keys


def _validate_features(names: Iterable[str], valid_names: tuple[str, ...]) -> frozenset[str]:
    features = frozenset([names] if isinstance(names, str) else names)
    if unknown := features.difference(valid_names):
        raise ValueError(f"Unknown feature {min(unknown)!r}. Choose from: {', '.join(valid_names)}.")
    return features


def _parse_json_object(data: bytes) -> Json | None:
    try:
        value = from_json(data, allow_inf_nan=False)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _to_reply(outcome: Reply | Call | str) -> Reply:
    if isinstance(outcome, Call):
        return Reply(calls=[outcome])
    if isinstance(outcome, str):
        return Reply(outcome)
    if not isinstance(outcome, Reply):
        raise TypeError(f"A script item must be a Reply, Call, Fault or str, got {outcome!r}.")
    return outcome
