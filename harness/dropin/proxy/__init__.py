"""The drop-in as an HTTP server, for clients in any language."""

from harness.dropin.proxy.server import ProxyServer

__all__ = ["ProxyServer"]
