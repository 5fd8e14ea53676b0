"""An MCP server's address and credentials."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from harness.model.errors import redact_secrets
from harness.tools.failures import mask_credentials

_SECRET_OPTION = re.compile(r"--?[\w-]*(key|token|secret|password|header)", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class MCPAddress:
    """Either a `command` with its `env` and `cwd`, or a `url` with its `headers` and `auth`."""

    command: tuple[str, ...]
    env: Mapping[str, str]
    cwd: str | None
    url: str
    headers: Mapping[str, str]
    auth: Any
    sse: bool

    def redact_credentials(self, text: str) -> str:
        """Return `text` with this address's credentials redacted, since servers and clients echo them in errors."""
        tokens = [value.rpartition(" ")[2] for value in self.headers.values()]
        query_values = [value for _, value in parse_qsl(urlsplit(self.url).query)]
        for option, value in itertools.pairwise(self.command):
            if _SECRET_OPTION.fullmatch(option):
                tokens.append(value.rpartition(" ")[2])
        return mask_credentials(redact_secrets(text, [self.url, *tokens, *query_values, *self.env.values()]))
