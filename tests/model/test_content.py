"""Validation and conversion of images, documents and tool results."""

import base64
import dataclasses
import datetime
import itertools
from pathlib import PurePosixPath

import pytest
from support import PNG

from harness import ConfigError, Document, Image, LimitError, ToolError
from harness.model.content import MAX_RESULT_CHARS, to_prompt_parts, to_result_parts

PNG_BYTES = base64.b64decode(PNG.data)
PDF = Document.from_bytes(b"%PDF-1.7")


def test_invalid_images_and_documents_are_rejected(tmp_path):
    for create_part, data, expected_message in [
        (Image.from_bytes, b"%PDF", "not a PNG"),
        (Image.from_bytes, b"RIFF\x24\0\0\0WAVEfmt ", "not a PNG"),
        (Image.from_bytes, "photo.png", "use from_file"),
        (Image.from_file, tmp_path / "gone.png", "Cannot read the image"),
        (Document.from_bytes, b"PK\x03\x04\0\0", "neither a PDF nor UTF-8"),
        (Document.from_bytes, b"\n", "is empty"),
    ]:
        with pytest.raises(ConfigError, match=expected_message):
            create_part(data)
    assert Image.from_bytes(b"RIFF\x24\0\0\0WEBPVP8 ").media_type == "image/webp"


@pytest.mark.parametrize("part_class", [Image, Document])
def test_an_oversized_file_is_rejected_without_being_read(tmp_path, part_class):
    path = tmp_path / "huge"
    with path.open("wb") as file:
        file.truncate(2**38)  # A sparse file that is far larger than memory.
    with pytest.raises(LimitError, match="over the limit"):
        part_class.from_file(path)
    path.unlink()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_document_is_decoded_from_each_encoding(tmp_path, encoding):
    (tmp_path / "notes.txt").write_text("größe", encoding=encoding)
    document = Document.from_file(tmp_path / "notes.txt")
    assert document == Document("text/plain", "größe", "notes.txt")
    assert to_prompt_parts(["Read.", document, PDF]) == ("Read.", document, PDF)


@dataclasses.dataclass
class Row:
    day: datetime.date


class Table:
    def __repr__(self):
        return "a | b"


@pytest.mark.parametrize(
    ("output", "expected_parts"),
    [
        (b"text", ("text",)),
        (PNG_BYTES, (PNG,)),
        (b"%PDF-1.7", (PDF,)),
        (["See.", PDF, None, {"a": 1}], ("See.", PDF, '{"a":1}')),
        (iter([1, 2]), ("[1,2]",)),
        ([Row(datetime.date(2027, 1, 4)), PurePosixPath("a")], ('[{"day":"2027-01-04"},"a"]',)),
        (["bad \udc80"], ('["bad ?"]',)),
        ({"table": Table()}, ('{"table":"a | b"}',)),
    ],
)
def test_tool_output_is_converted_to_parts(output, expected_parts):
    assert to_result_parts(output) == expected_parts


def test_long_text_is_not_truncated_and_raises_past_the_limit():
    assert len(to_result_parts("x" * 5_000_000)[0]) == 5_000_000
    for output in ("x" * (MAX_RESULT_CHARS + 1), itertools.repeat("x" * 1_000)):
        with pytest.raises(ToolError, match=r"The tool ran, but.*67,108,864"):
            to_result_parts(output)


def test_an_unserializable_result_raises_tool_error():
    cycle = []
    cycle.append(cycle)
    for output, expected_message in [
        (object(), "object has no text"),
        ({"rows": [object()]}, "object has no text"),
        (b"\xff\0", "2 bytes are not text"),
        ({"data": b"\xff"}, "not JSON"),
        ({"photo": PNG}, "in a list"),
        (cycle, "not JSON"),
    ]:
        with pytest.raises(ToolError, match=f"The tool ran, but.*{expected_message}"):
            to_result_parts(output)
