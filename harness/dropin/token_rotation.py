"""Keeps a conversation's state when a cloud platform's short-lived bearer token is replaced.

State is stored under a scope, which is a hash of the credential, the host and the model, so a new token has a new and
empty scope. A request uses an earlier scope only if its history has a call id or signature that the drop-in saw in a
response under that scope, at the same host, project and model.
"""

import itertools
import posixpath
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

import msgspec

from harness.dropin import credentials
from harness.dropin.caching import hash_json
from harness.dropin.conversation_index import select_unique_identifiers
from harness.dropin.endpoints import ModelEndpoint
from harness.dropin.request_parser import ParsedRequest
from harness.dropin.state import OptimizerState, StepRecord

MAX_LOOKBACK_IDENTIFIERS = 16


class ScopeRecord(msgspec.Struct):
    """The scope of the conversation that received a reply."""

    scope: str


class RotatingScope:
    """Maps reply identifiers to scopes, for the requests to `url` that differ only in their bearer token."""

    def __init__(self, state: OptimizerState, endpoint: ModelEndpoint, url: str, headers: Mapping[str, str]) -> None:
        self._state = state
        other_headers = {name: value for name, value in headers.items() if name != "authorization"}
        self._deployment = [
            credentials.get_origin(url),
            posixpath.dirname(urlsplit(url).path),  # The last segment differs between streamed and other requests.
            endpoint.settings.model,
            credentials.find_secrets(url, other_headers),
            credentials.find_account_ids(headers),
        ]

    def find_scope(self, request: ParsedRequest) -> str | None:
        """Return the scope of the latest known reply in the history of `request`, or None."""
        identifiers = (
            identifier
            for item in reversed(request.items)
            if item.kind == "reply"
            for identifier in (*(call.id for call in item.calls[:1]), item.signature)
            if identifier
        )
        keys = self._build_keys(itertools.islice(identifiers, MAX_LOOKBACK_IDENTIFIERS))
        records = self._state.get_records(keys, ScopeRecord, is_immutable=True)
        return next((records[key].scope for key in keys if key in records), None)

    def save_scope(self, scope: str, step: StepRecord) -> None:
        """Store `scope` under the identifiers of the reply of `step`."""
        for key in self._build_keys(select_unique_identifiers(step.call_id, step.signature)):
            self._state.put_record(key, ScopeRecord(scope))

    def _build_keys(self, identifiers: Iterable[str]) -> list[str]:
        return [hash_json(["scope", self._deployment, identifier]) for identifier in identifiers]


def create_rotating_scope(
    state: OptimizerState, endpoint: ModelEndpoint, url: str, headers: Mapping[str, str]
) -> RotatingScope | None:
    """Return a `RotatingScope` if `headers` has a bearer token for a platform on which such tokens expire."""
    is_bearer = headers.get("authorization", "").lower().startswith("bearer ")
    is_rotating = is_bearer and endpoint.settings.platform in endpoint.splicer.rotating_token_platforms
    return RotatingScope(state, endpoint, url, headers) if is_rotating else None
