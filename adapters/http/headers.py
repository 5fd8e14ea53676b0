"""Merges the request headers from the SDK, the user and the codec."""

from collections.abc import Collection, Mapping

Headers = Mapping[str, object]
"""Header values by name. A non-string value, such as the SDKs' `Omit`, means that the header is omitted."""


def merge_headers(*sources: Headers, list_headers: Collection[str] = ()) -> dict[str, str]:
    """Merge `sources` case-insensitively. The last value wins, except that `list_headers` values are concatenated."""
    headers_by_name = {name.lower(): (name, value) for headers in sources for name, value in headers.items()}
    for name in list_headers:
        if entries := _collect_list_entries(name, sources):
            headers_by_name[name] = (name, ",".join(entries))
    return {name: value.strip() for name, value in headers_by_name.values() if isinstance(value, str)}


def select_headers(names: Collection[str], headers: Headers) -> Headers:
    """Return the `headers` whose lower-case name is in `names`."""
    return {name: value for name, value in headers.items() if name.lower() in names}


def _collect_list_entries(name: str, sources: tuple[Headers, ...]) -> list[str]:
    entries: list[str] = []
    for headers in sources:
        for value in select_headers([name], headers).values():
            if isinstance(value, str):
                entries += [entry.strip() for entry in value.split(",")]
    return list(dict.fromkeys(entries))
