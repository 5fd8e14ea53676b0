"""Prevents a worker from resolving any host but the loopback address."""

import socket


def restrict_to_loopback() -> None:
    resolve_host = socket.getaddrinfo

    def resolve_loopback_only(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise OSError(f"The benchmarks connect only to 127.0.0.1, got host {host!r}.")
        return resolve_host(host, *arguments, **options)

    socket.getaddrinfo = resolve_loopback_only
