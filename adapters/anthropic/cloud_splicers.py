"""The drop-in's splicers for Claude on Vertex and Bedrock, whose URL paths contain the model id."""

import re
from dataclasses import replace
from urllib.parse import unquote

from typing_extensions import override

from harness.plugin import JSON, Capabilities, Head, Mending

from .splicer import MessagesSplicer

_BETA_HEADER = "anthropic-beta"
_BETA_FIELD = "anthropic_beta"


class _CloudSplicer(MessagesSplicer):
    """A splicer for the `platform` whose paths match `path_pattern`. Its host depends on the region."""

    home = ""
    own_headers = ()
    platform: str
    path_pattern: re.Pattern[str]

    @override
    def serves(self, path: str) -> bool:
        return bool(self.path_pattern.search(unquote(path)))

    @override
    def model(self, path: str, body: JSON) -> str:
        match = self.path_pattern.search(unquote(path))
        return match["model"] if match else super().model(path, body)

    @override
    def resolve_platform(self, host: str, configured_platform: str | None) -> str | None:
        """Return `platform` in place of "direct", since a gateway that forwards this path forwards it there."""
        return self.platform if configured_platform == "direct" else super().resolve_platform(host, configured_platform)


class VertexSplicer(_CloudSplicer):
    """Reads and rewrites `rawPredict` and `streamRawPredict` requests."""

    platform = "vertex"
    path_pattern = re.compile(r"/publishers/anthropic/models/(?!count-tokens:)(?P<model>[^/]+):(streamR|r)awPredict$")


class BedrockSplicer(_CloudSplicer):
    """Reads and rewrites InvokeModel requests for a Claude model, which list their betas in the body."""

    platform = "bedrock"
    path_pattern = re.compile(r"/model/(?=.*anthropic\.)(?P<model>.+)/invoke(-with-response-stream)?$")

    @override
    def read_head(self, path: str, body: JSON, caps: Capabilities) -> Head:
        return replace(super().read_head(path, body, caps), stream=path.endswith("-with-response-stream"))

    @override
    def write(self, body: JSON, headers: dict[str, str], mending: Mending) -> list[str]:
        beta_headers = {_BETA_HEADER: ",".join(body.get(_BETA_FIELD) or ())}
        optimizations = super().write(body, beta_headers, mending)
        if betas := beta_headers[_BETA_HEADER]:
            body[_BETA_FIELD] = betas.split(",")
        return optimizations
