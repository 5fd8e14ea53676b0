"""The base classes that a plugin registers for one wire API."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from typing_extensions import override

from harness.planning.models.capabilities import Capabilities
from harness.providers.chat_converter import ChatConverter
from harness.providers.codec import Codec
from harness.providers.splicer import Splicer
from harness.providers.transport import Connection, Transport


class Adapter(ABC):
    """A factory for the codec and the transport of one wire API, bound to one model and connection.

    Attributes:
        name: The lower-case provider name that users write in "name:model".
        telemetry_name: The value of `gen_ai.provider.name` in OpenTelemetry spans, if it differs from `name`.
        platforms: The valid values of `platform=`.
        key_variables: The environment variables that can hold the API key.
        default_base_url: The base URL that the vendor's SDKs use if none is set.
        url_variables: The environment variables from which clients read the base URL, in order of precedence.
            `harness run` points them at its proxy.
        hosts: The kinds of hosted tool that the codec can render, out of "web_search", "mcp" and "raw".
        reserved: The request body keys that a user's `options` must not set.
        splicers: One splicer for each of the vendor's APIs that the drop-in can optimize.
        chat_converters: One converter for each of the vendor's APIs whose requests `harness audit` can reconstruct
            from a gateway's log.
        model: The model id.
        connection: The connection settings.
    """

    name: ClassVar[str]
    telemetry_name: ClassVar[str] = ""
    platforms: ClassVar[tuple[str, ...]] = ("direct", "gateway")
    key_variables: ClassVar[tuple[str, ...]] = ()
    default_base_url: ClassVar[str] = ""
    url_variables: ClassVar[tuple[str, ...]] = ()
    hosts: ClassVar[tuple[str, ...]] = ()
    reserved: ClassVar[tuple[str, ...]] = ()
    splicers: ClassVar[tuple[Splicer, ...]] = ()
    chat_converters: ClassVar[tuple[ChatConverter, ...]] = ()

    def __init__(self, model: str, connection: Connection) -> None:
        """Bind the adapter to a model and a connection, without doing any I/O.

        Args:
            model: The model id, without the provider prefix.
            connection: The connection settings.
        """
        self.model = model
        self.connection = connection

    @abstractmethod
    def make_codec(self, quirks: Mapping[str, Any]) -> Codec:
        """Create the codec.

        Args:
            quirks: The wire format options, from the model table or from a stored conversation.

        Returns:
            A codec that renders requests with `quirks`.
        """

    @abstractmethod
    def make_transport(self) -> Transport:
        """Create the transport.

        Returns:
            A transport that connects lazily, on first use.
        """

    def make_preflight(self, caps: Capabilities) -> Transport | None:
        """Create a check to run before each request, for a server that accepts requests that it should reject.

        Args:
            caps: The model's capabilities.

        Returns:
            None for no check, or a transport whose `send` takes a request body, and returns the body to send or raises
            a `ProviderError`.
        """
        return None

    def make_detector(self, caps: Capabilities) -> Transport | None:
        """Create a check to run before the first request, for quirks that depend on the server's configuration.

        Args:
            caps: The model's capabilities.

        Returns:
            None for no check, or a transport whose `send` takes an empty body and returns quirks, which are cached for
            the endpoint. If it raises, the request is sent without them, and the check runs again before the next one.
        """
        return None


class Provider(Adapter, Codec, Transport):
    """An adapter that is its own codec and transport.

    Subclasses set `name` and implement `render_tools`, `render_input`, `render_reply`, `request`, `send` and `parse`.
    """

    @override
    def make_codec(self, quirks: Mapping[str, Any]) -> Codec:
        return self

    @override
    def make_transport(self) -> Transport:
        return self
