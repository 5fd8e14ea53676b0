"""The interface through which `harness audit` reconstructs a vendor's request from a gateway's log."""

from abc import ABC, abstractmethod
from typing import ClassVar

from harness.model.content import JSON
from harness.model.messages import Receipt


class ChatConverter(ABC):
    """Converts a request that was logged in the Chat Completions format to the format of one wire API.

    LiteLLM and OpenTelemetry log every request in a common format, whichever API received it.

    Attributes:
        api: The name of the wire API, which equals the `name` of its `Splicer`.
    """

    api: ClassVar[str]

    def is_native_api(self, provider: str, model: str) -> bool:
        """Return whether a gateway or an instrumented SDK uses this API for a model.

        Args:
            provider: The provider's name in the log, such as "vertex_ai".
            model: The model id.
        """
        return False

    def is_optimizable(self, provider: str) -> bool:
        """Return False if the provider serves this API through its own protocol, which the drop-in does not modify.

        Args:
            provider: The provider's name in the log, such as "bedrock".
        """
        return True

    def resolve_path(self, default_path: str, *, stream: bool) -> str:
        """Return the URL path of a request.

        Args:
            default_path: The API's path for a request that is not streamed.
            stream: Whether the response was streamed.
        """
        return default_path

    @abstractmethod
    def convert_body(self, chat_body: JSON, receipt: Receipt) -> JSON:
        """Convert a request body, keeping the fields that determine the prompt's size and its caching.

        Args:
            chat_body: The request body in the Chat Completions format. It must not be modified.
            receipt: The logged usage, from which cache breakpoints that the log omits can be inferred.

        Returns:
            The request body in this API's format.
        """
