"""Explicit storage keys for the dataclass fields that journals, checkpoints and inbox rows serialize."""


def stored_as(key: str) -> dict[str, str]:
    """Return the `dataclasses.field` metadata that serializes a field under `key`, whatever its Python name.

    Pydantic reads the metadata as the field's alias, so declaring a key does not import pydantic. A key is part of a
    storage format: changing it requires a new format version and a migration.
    """
    return {"alias": key}
