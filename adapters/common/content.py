"""Text renderings of content for which an API has no block type."""

from harness.plugin import Document, Image, Part, ToolResult


def render_document_text(document: Document) -> str:
    """Return the contents of a text `document`, preceded by a heading with its name."""
    heading = f"[Document: {document.name}]" if document.name else "[Document]"
    return f"{heading}\n{document.data}"


def is_all_text(parts: tuple[Part, ...]) -> bool:
    """Return whether every element of `parts` is a string."""
    return all(isinstance(part, str) for part in parts)


def render_error_text(result: ToolResult) -> str:
    """Return a failed call's `result` as text, for APIs whose error results cannot contain images or PDFs."""
    texts = []
    for part in result.content:
        if isinstance(part, str):
            texts.append(part)
        elif not isinstance(part, Image) and not part.is_pdf:
            texts.append(render_document_text(part))
    return "\n\n".join(texts)
