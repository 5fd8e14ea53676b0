"""HTTP content codings: which ones can be decoded, and decompression with a size limit."""

import functools

import httpx2


@functools.cache
def _get_decodable_encodings() -> frozenset[str]:
    """Return the supported codings, which depend on the optional decompressors of httpx2 that are installed."""
    client = httpx2.Client(transport=httpx2.BaseTransport())
    return frozenset({"identity", *_parse_encodings(client.headers["accept-encoding"])})


def _parse_encodings(header: str) -> list[str]:
    return [member.partition(";")[0].strip().lower() for member in header.split(",")]


def restrict_accept_encoding(accept_encoding: str) -> str:
    """Return `accept_encoding` without the codings that `decode_body` cannot decode, or "identity" if none remains."""
    members = zip(accept_encoding.split(","), _parse_encodings(accept_encoding), strict=True)
    return ", ".join(member.strip() for member, name in members if name in _get_decodable_encodings()) or "identity"


def decode_body(body: bytes, content_encoding: str, max_bytes: int) -> bytes | None:
    """Return `body` decompressed, or None if it is corrupt, over `max_bytes` or in an unsupported coding."""
    if len(body) > max_bytes:
        return None
    if not content_encoding:
        return body
    if not _get_decodable_encodings().issuperset(_parse_encodings(content_encoding)):
        return None
    decoded = bytearray()
    try:
        response = httpx2.Response(200, headers={"content-encoding": content_encoding}, stream=httpx2.ByteStream(body))
        for chunk in response.iter_bytes():
            decoded += chunk
            if len(decoded) > max_bytes:
                return None
    except httpx2.DecodingError:
        return None
    return bytes(decoded)
