"""The content parts of prompts and tool results: text, images and documents."""

import base64
import codecs
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.model.errors import ConfigError, LimitError, ToolError
from harness.model.storage_keys import stored_as

JSON = dict[str, Any]
MAX_IMAGE_BYTES = 5 * 2**20
MAX_DOCUMENT_BYTES = 32 * 2**20
MAX_RESULT_CHARS = 64 * 2**20
MAX_RESULT_ITEMS = 1_000_000

_PDF_MEDIA_TYPE = "application/pdf"
_IMAGE_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "image/gif": re.compile(rb"GIF8[79]a"),
}
_PDF_SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?\s{0,1024}%PDF-")
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>$")


@dataclass(frozen=True, slots=True)
class Image:
    """An image in a prompt or a tool result. Create one with `from_file` or `from_bytes`.

    Attributes:
        media_type: "image/png", "image/jpeg", "image/webp" or "image/gif".
        data: The base64-encoded bytes.
    """

    media_type: str = field(metadata=stored_as("media_type"))
    data: str = field(repr=False, metadata=stored_as("data"))

    def __post_init__(self) -> None:
        if self.media_type not in _IMAGE_SIGNATURES or not isinstance(self.data, str):
            raise ConfigError("Make an image with Image.from_file(path) or Image.from_bytes(data).")

    @classmethod
    def from_bytes(cls, data: bytes) -> "Image":
        """Create an image, detecting its format from its signature.

        Args:
            data: The bytes of a PNG, JPEG, WebP or GIF file.

        Returns:
            The image.

        Raises:
            ConfigError: If `data` is not bytes in one of those formats.
            LimitError: If `data` exceeds 5 MiB.
        """
        _check_bytes(data, MAX_IMAGE_BYTES, "image")
        media_type = _detect_image_type(data)
        if media_type is None:
            raise ConfigError("The image is not a PNG, JPEG, WebP or GIF. Convert it to one of those.")
        return cls(media_type, base64.b64encode(data).decode())

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Image":
        """Read an image from a file.

        Args:
            path: The path of a PNG, JPEG, WebP or GIF file.

        Returns:
            The image.

        Raises:
            ConfigError: If the file cannot be read, or has another format.
            LimitError: If the file exceeds 5 MiB.
        """
        return cls.from_bytes(read_bytes(path, MAX_IMAGE_BYTES, "image"))

    @property
    def url(self) -> str:
        """The image as a base64 data URL."""
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True, slots=True)
class Document:
    """A PDF or a text file in a prompt or a tool result. Create one with `from_file` or `from_bytes`.

    Attributes:
        media_type: "application/pdf", or a "text/" type.
        data: The base64-encoded bytes of a PDF, or the text of a text file.
        name: The file name, which may be sent to the model.
    """

    media_type: str = field(metadata=stored_as("media_type"))
    data: str = field(repr=False, metadata=stored_as("data"))
    name: str = field(default="", metadata=stored_as("name"))

    def __post_init__(self) -> None:
        known_type = self.media_type == _PDF_MEDIA_TYPE or str(self.media_type).startswith("text/")
        if not known_type or not isinstance(self.data, str):
            raise ConfigError("Make a document with Document.from_file(path) or Document.from_bytes(data).")

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "") -> "Document":
        """Create a document, detecting whether it is a PDF or text.

        Args:
            data: The bytes of a PDF, of UTF-8 text, or of UTF-16 text with a byte order mark.
            name: The file name, which may be sent to the model.

        Returns:
            The document.

        Raises:
            ConfigError: If `data` is not bytes in one of those formats, or is blank.
            LimitError: If `data` exceeds 32 MiB.
        """
        _check_bytes(data, MAX_DOCUMENT_BYTES, "document")
        if _PDF_SIGNATURE.match(data):
            return cls(_PDF_MEDIA_TYPE, base64.b64encode(data).decode(), replace_surrogates(name))
        subject = f"The document {name!r}" if name else "The document"
        text = decode_text(data)
        if text is None:
            raise ConfigError(f"{subject} is neither a PDF nor UTF-8 text. Convert it to one of those.")
        if not text.strip():
            raise ConfigError(f"{subject} is empty.")
        return cls("text/plain", text, replace_surrogates(name))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Document":
        """Read a document from a file.

        Args:
            path: The path of a PDF or a text file. Its last component becomes `name`.

        Returns:
            The document.

        Raises:
            ConfigError: If the file cannot be read, has another format, or is blank.
            LimitError: If the file exceeds 32 MiB.
        """
        return cls.from_bytes(read_bytes(path, MAX_DOCUMENT_BYTES, "document"), Path(path).name)

    @property
    def is_pdf(self) -> bool:
        """Whether the document is a PDF, so that `data` is base64."""
        return self.media_type == _PDF_MEDIA_TYPE

    @property
    def url(self) -> str:
        """The document as a base64 data URL. It is valid only for a PDF."""
        return f"data:{self.media_type};base64,{self.data}"


Media = Image | Document
Part = str | Media
Prompt = Part | Sequence[Part]


def text_of(parts: Iterable[Part]) -> str:
    """Join the text parts of some content.

    Args:
        parts: Text, images and documents.

    Returns:
        The strings in `parts`, separated by blank lines.
    """
    return "\n\n".join(part for part in parts if isinstance(part, str))


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, as in an undecodable file name, which would make every later request invalid."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def copy_json(value: Any) -> Any:
    """Return a deep copy of JSON data. It takes about a quarter of the time of `copy.deepcopy`."""
    if isinstance(value, dict):
        return {key: item if type(item) is str else copy_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [copy_json(item) for item in value]
    if isinstance(value, tuple):
        return tuple(copy_json(item) for item in value)
    return value


def read_bytes(path: str | os.PathLike[str], limit: int, description: str) -> bytes:
    """Read a file, but never more than `limit` + 1 bytes of it. `description` names the file's kind in errors.

    Raises:
        ConfigError: If `path` cannot be read.
        LimitError: If the file exceeds `limit` bytes.
    """
    try:
        with Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the {description} {path}: {error.strerror}.") from None
    _check_bytes(data, limit, f"{description} {path}")
    return data


def decode_text(data: bytes) -> str | None:
    """Decode `data` as UTF-8, or as UTF-16 if it has that byte order mark. Return None if it is binary."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def parse_part(data: bytes, name: str = "") -> Part:
    """Detect whether `data` is an image, a PDF or text, and return that part. Raises `ConfigError` otherwise."""
    if _detect_image_type(data):
        return Image.from_bytes(data)
    if _PDF_SIGNATURE.match(data):
        return Document.from_bytes(data, name)
    text = decode_text(data)
    if text is None:
        raise ConfigError(f"The {len(data):,} bytes are not text, an image or a PDF.")
    return text


def _detect_image_type(data: bytes) -> str | None:
    for media_type, signature in _IMAGE_SIGNATURES.items():
        if signature.match(data):
            return media_type
    return None


def _check_bytes(data: object, limit: int, description: str) -> None:
    if not isinstance(data, bytes | bytearray):
        raise ConfigError(f"The {description} must be bytes, not {type(data).__name__}. For a path, use from_file().")
    if len(data) > limit:
        hint = "Scale it down." if description.startswith("image") else "Use a smaller one."
        raise LimitError(f"The {description} is over the limit of {limit // 2**20} MiB. {hint}")


def to_prompt_parts(prompt: Prompt) -> tuple[Part, ...]:
    """Validate `prompt` and return its non-blank parts. Raises `ConfigError` if it is empty or has another type."""
    items = prompt if isinstance(prompt, list | tuple) else [prompt]
    for part in items:
        if not isinstance(part, Part):
            raise ConfigError(f"prompt must be a str, Image, Document or a list of those, not {type(part).__name__}.")
    parts = _drop_blank_parts(items)
    if not parts:
        raise ConfigError(
            "The prompt is empty. Pass non-blank text, or call run() without a prompt to resume a stopped run."
        )
    return parts


def to_result_parts(output: object) -> tuple[Part, ...]:
    """Convert a tool's return value to text, images and documents. Other values are serialized as JSON.

    Raises:
        ToolError: If `output` cannot be serialized or exceeds a size limit. The message is sent to the model.
    """
    if isinstance(output, Iterator):
        output = _drain_iterator(output)
    items: Sequence[object] = [output]
    if isinstance(output, list | tuple) and any(isinstance(item, Media | bytes) for item in output):
        items = output

    try:
        parts = [_to_part(item) for item in items if item is not None]
    except (ValueError, LimitError) as error:
        raise _build_result_error(str(error)) from None
    size = sum(len(part if isinstance(part, str) else part.data) for part in parts)
    if size > MAX_RESULT_CHARS:
        raise _build_result_error(f"It has {size:,} characters, and the limit is {MAX_RESULT_CHARS:,}.")
    return _drop_blank_parts(parts) or ("(no output)",)


def _build_result_error(reason: str) -> ToolError:
    return ToolError(f"The tool ran, but its result cannot be sent. {reason}")


def _drain_iterator(output: Iterator[object]) -> list[object]:
    """Collect the items of `output`. Raises `ToolError` past `MAX_RESULT_ITEMS` or `MAX_RESULT_CHARS`."""
    items = []
    size = 0
    for item in output:
        items.append(item)
        if isinstance(item, str | bytes):
            size += len(item)
        if size > MAX_RESULT_CHARS or len(items) > MAX_RESULT_ITEMS:
            raise _build_result_error(f"It yields over {MAX_RESULT_ITEMS:,} items or {MAX_RESULT_CHARS:,} characters.")
    return items


def _drop_blank_parts(parts: Iterable[Any]) -> tuple[Part, ...]:
    """Remove blank text parts and replace lone surrogates, both of which vendors reject."""
    kept: list[Part] = []
    for part in parts:
        if not isinstance(part, str):
            kept.append(part)
        elif part.strip():
            kept.append(replace_surrogates(part))
    return tuple(kept)


def _to_part(value: object) -> Part:
    if isinstance(value, Part):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return parse_part(bytes(value))
    return _to_json(value)


def _to_json(value: object) -> str:
    from pydantic_core import PydanticSerializationError, to_json

    try:
        text = to_json(value, fallback=_to_text).decode()
    except PydanticSerializationError as error:
        return _to_stdlib_json(value, cause=str(error).rpartition("Error: ")[2])
    if '"media_type":"' in text and _contains_media(value):
        raise ValueError("An Image or a Document must be returned alone or in a list, not inside other data.")
    return text


def _contains_media(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(_contains_media(item) for item in value)
    return isinstance(value, Media)


def _to_stdlib_json(value: object, cause: str) -> str:
    """Serialize `value` with `json`, which unlike pydantic accepts lone surrogates, as in a list of file names."""
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError):
        raise ValueError(f"It is not JSON: {cause}.") from None


def _to_text(value: object) -> str:
    """Return `str(value)` for a non-JSON object. Raises `ValueError` if that is the default repr with an address."""
    text = str(value)
    if _MEMORY_ADDRESS.search(text[-40:]):
        raise ValueError(f"{type(value).__name__} has no text; return a dict, a dataclass or a pydantic model")
    return text
