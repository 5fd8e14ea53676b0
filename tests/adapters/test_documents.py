"""PDFs and text files, in prompts and in results."""

import pytest
from support import GEMINI, GPT, LONG_SYSTEM_PROMPT, OPUS, get_last_body_text, get_last_prompt

from harness import Conversation, Document, Message, RequestError
from harness.plugin import Call as ModelCall
from harness.testing import Call

PDF = Document.from_bytes(b"%PDF-1.4\n%%EOF\n", "report")
TEXT_DOCUMENT = Document.from_bytes(b"The code is 4711.", "notes.txt")
PDF_BLOCKS = {
    OPUS: {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": PDF.data},
        "title": "report",
    },
    GPT: {"type": "input_file", "filename": "report.pdf", "file_data": f"data:application/pdf;base64,{PDF.data}"},
    GEMINI: {"type": "document", "mime_type": "application/pdf", "data": PDF.data},
}
every_vendor = pytest.mark.parametrize("model", PDF_BLOCKS)


def count_occurrences(block, value):
    """Return how many times `block` occurs in `value`, ignoring `cache_control`."""
    if isinstance(value, dict):
        if {key: child for key, child in value.items() if key != "cache_control"} == block:
            return 1
        value = list(value.values())
    return sum(count_occurrences(block, child) for child in value) if isinstance(value, list) else 0


@every_vendor
def test_documents_in_prompts_and_results_are_sent(create_session, sim, stub_tools, model):
    session = create_session(
        model, tools=[stub_tools.create_tool("fetch", action=lambda: ["Here:", PDF, TEXT_DOCUMENT])]
    )
    sim.script(Call("fetch"))
    session.run(["Compare.", PDF, TEXT_DOCUMENT])
    assert count_occurrences(PDF_BLOCKS[model], get_last_prompt(sim).body) == 2
    assert get_last_prompt(sim).text.count("The code is 4711.") == 2
    assert get_last_body_text(sim).count("notes.txt") == 2


def test_document_that_ends_a_prompt_is_cached_on_claude(create_session, sim):
    session = create_session(OPUS)
    session.run(["Read this.", Document.from_bytes(LONG_SYSTEM_PROMPT.encode())])
    session.run("Sum it up.")
    first, second = sim.exchanges
    assert second.usage.cache_read == first.usage.cache_write > 10_000


@every_vendor
def test_corrupt_pdf_raises_request_error(create_session, model):
    create_session.refusals_expected = True
    with pytest.raises(RequestError, match=r"PDF specified|corrupted|no pages"):
        create_session(model).run(["Read this.", Document("application/pdf", "bm90IGEgUERG")])


@every_vendor
def test_text_document_in_an_error_result_is_sent(stub_tools, model):
    call = ModelCall("call_1", "a")
    messages = [
        Message("user", "Go."),
        Message("assistant", calls=[call]),
        Message("tool", [TEXT_DOCUMENT], [call], "error"),
    ]
    conversation = Conversation(model, tools=[stub_tools.a], messages=messages)
    assert "The code is 4711." in str(conversation.request())
