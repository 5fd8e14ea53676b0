"""The request parser interface, and the state that a parser produces for the response writer."""

from __future__ import annotations

from typing import Any, ClassVar, Generic, Protocol, TypeVar

from . import models
from .cache import RequestCachePolicy
from .prompt import Json, Prompt
from .prompt_builder import PromptBuilder
from .request import VendorError, VendorRequest
from .signatures import compute_short_digest
from .validator import VendorRequestValidator

_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token", "cookie")


class ParseState:
    """The data of one request. The parser's components write it, and the cache and the response writer read it.

    Each API has a subclass with its additional fields.

    Attributes:
        request: The request.
        prompt: The API-independent form of the request.
        model: The rules of the requested model.
        model_id: The canonical model id.
        model_digest: The digest of `model_id` that reasoning signatures contain.
        signature_issuer: The digest that identifies this vendor in reasoning signatures. Azure has its own.
        validator: Rejects the request.
        builder: Appends to `prompt`.
        cache_policy: The request-level cache options.
        is_prewarm: Whether the request only writes to the cache, and generates no output.
        allow_list: The tool names that the request's tool choice allows, if it names any.
        dropped_reasoning: One entry, in the vendor's format, for each replayed reasoning item that was discarded.
    """

    call_wrapper_tokens: ClassVar[int] = 12

    def __init__(self, api_name: str, request: VendorRequest) -> None:
        headers = {name: value for name, value in request.headers.items() if name not in _CREDENTIAL_HEADERS}
        self.request = request
        self.prompt = Prompt(api_name, request.model, request.body, headers)
        self.model = models.get_model_rules(api_name, request.model)
        self.model_id = models.normalize_model_id(request.model)
        self.model_digest = compute_short_digest(self.model_id)
        self.signature_issuer = compute_short_digest((models.VENDORS[api_name], request.platform == "azure"))
        self.validator = VendorRequestValidator(request, self.signature_issuer)
        self.builder = PromptBuilder(self.prompt, self.model, self.call_wrapper_tokens)
        self.cache_policy = RequestCachePolicy()
        self.is_prewarm = False
        self.allow_list: Any = None
        self.dropped_reasoning: list[Json] = []

    def get_cache_shard(self, request_number: int) -> object:
        """Return the key of the cache shard that serves this request, or None if the cache is not sharded."""
        return None


StateT = TypeVar("StateT", bound=ParseState)


class ParserComponent(Generic[StateT]):
    """Base class of a parser and of its parts. It only stores references to the shared state."""

    def __init__(self, state: StateT) -> None:
        self._state = state
        self._request = state.request
        self._body = state.request.body
        self._model = state.model
        self._prompt = state.prompt
        self._builder = state.builder
        self._validator = state.validator


class VendorRequestParser(Protocol):
    """Parses one request on one API."""

    def parse_body(self) -> None:
        """Parse the request body into the state, or raise `VendorError`."""

    def build_context_window_error(self) -> VendorError:
        """Return the vendor's error for a prompt that exceeds the context window."""
