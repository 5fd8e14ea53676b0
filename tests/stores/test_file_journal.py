"""Resuming from a journal file and from `dumps()`."""

import shutil
import stat

import pytest
from crasher import run_crash_test
from support import (
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    PNG,
    ROOT,
    every_adapter,
    every_model,
    get_last_prompt,
    get_result_texts,
    get_rewrite_reasons,
)

from harness import ConfigError, JournalError, Session, Tool
from harness.testing import Call, Reply, assert_append_only


@pytest.fixture
def journal_bytes(create_session, path, stub_tools):
    with create_session(OPUS, tools=[stub_tools.a], journal=path) as session:
        session.run("One.")
        session.run("Two.")
    return path.read_bytes()


@every_model
def test_a_resumed_session_extends_the_last_request(create_session, sim, stub_tools, path, resume_session, model):
    tools = [stub_tools.a, stub_tools.b, stub_tools.timed, stub_tools.create_tool("pay", approval=True)]
    with create_session(
        model, tools=tools, offered=["a", "b", "timed", "pay"], system=LONG_SYSTEM_PROMPT, journal=path, max_tokens=77
    ) as first:
        sim.script(Reply(calls=[Call("a")], thinking="Hmm."), "Fine.", Reply(calls=[Call("pay"), Call("a")]))
        first.run(["One.", PNG])
        first.retract("b")
        first.retract("timed", seconds=60)
        first.instruct("Be brief.")
        first.run("Two.")
    with resume_session(tools=tools) as second:
        assert second.offered == {"a", "pay"}
        assert second.pending == first.pending
        assert second.usage == first.usage
        assert second.explain() == first.explain()
        second.approve(second.pending[0])
        sim.clock.advance(60)
        second.run()
        assert second.offered == {"a", "pay", "timed"}
    assert stub_tools.executed == ["a", "pay", "a"]
    assert sim.exchanges[-1].usage.cache_read
    assert_append_only(sim)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_changed_tool_is_redefined_and_a_missing_one_is_retracted(
    create_session, sim, stub_tools, path, resume_session
):
    with create_session(OPUS, tools=[stub_tools.a, stub_tools.b], journal=path) as session:
        session.run("One.")
    with resume_session(tools=[stub_tools.create_tool("a", description="Changed."), stub_tools.extra]) as session:
        assert session.offered == {"a"}
        with pytest.raises(ConfigError, match="not passed"):
            session.offer("b")
        session.run("Two.")
        assert not get_rewrite_reasons(session)
    assert get_last_prompt(sim).callable == {"a"}
    assert get_last_prompt(sim).definitions["a"]["description"] == "Changed."


def test_a_record_truncated_at_any_byte_is_dropped(journal_bytes, path, resume_session, stub_tools):
    *earlier_lines, reply_line, _end_of_run = journal_bytes.splitlines(keepends=True)
    start = sum(map(len, earlier_lines))
    for length in range(start, start + len(reply_line) - 1, 23):
        path.write_bytes(journal_bytes[:length])
        with resume_session(tools=[stub_tools.a]) as session:
            assert [entry.purpose for entry in session.requests] == ["turn", "failed"]
            session.run()
        with resume_session(tools=[stub_tools.a]) as session:
            assert [entry.purpose for entry in session.requests] == ["turn", "failed", "turn"]


@pytest.mark.parametrize(
    "reformat", [lambda data: data.rstrip(), lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")]
)
def test_a_journal_reformatted_by_an_editor_is_read_completely(
    journal_bytes, path, resume_session, stub_tools, reformat
):
    path.write_bytes(reformat(journal_bytes))
    for count in (2, 3):
        with resume_session(tools=[stub_tools.a]) as session:
            assert len(session.requests) == count
            session.run("More.")


def remove_line(data, line_index):
    return b"".join(line for index, line in enumerate(data.splitlines(keepends=True)) if index != line_index)


@pytest.mark.parametrize(
    ("corrupt_data", "message"),
    [
        (lambda data: data.replace(b"One.", b"Uno."), "corrupt at line 6"),
        (lambda data: remove_line(data, 4), "corrupt at line 5"),
        (lambda data: data[:-5] + b"XXXX\n", "corrupt"),
        (lambda data: data.replace(b'"version": 3', b'"version": 4'), "version 4.*Upgrade"),
        (lambda data: b"Dear diary", "no valid journal header"),
        (lambda data: b"", "no valid journal header"),
    ],
)
def test_a_corrupt_journal_is_rejected_and_not_modified(journal_bytes, path, resume_session, corrupt_data, message):
    path.write_bytes(corrupt_data(journal_bytes))
    with pytest.raises(JournalError, match=message):
        resume_session()
    assert path.read_bytes() == corrupt_data(journal_bytes)


def test_a_rejected_open_or_create_does_not_modify_the_file(
    journal_bytes, create_session, path, resume_session, stub_tools
):
    with resume_session(tools=[stub_tools.a]), pytest.raises(JournalError, match="Another session"):
        resume_session()
    with pytest.raises(JournalError, match=r"Session\.resume"):
        create_session(GPT, journal=path)
    with pytest.raises(ConfigError, match=r"ran at 127\.0\.0\.1"):
        Session.resume(path)
    with pytest.raises(ConfigError, match="no strategy"):
        resume_session(strategy="wrong")
    with pytest.raises(JournalError, match="does not exist"):
        Session.resume(path.with_name("other"))
    assert path.read_bytes() == journal_bytes


@every_adapter
def test_loads_restores_dumps_and_rejects_truncated_text(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a])
    sim.script(Call("a"))
    session.run("One.")
    text = session.dumps()
    with Session.loads(text, tools=[stub_tools.a], base_url=sim.url, api_key="dummy") as loaded:
        assert loaded.dumps() == text
        loaded.run("Two.")
    assert_append_only(sim)
    for length in (len(text) - 5, text.rindex("\n", 0, -1) + 1, len(text) // 2):
        with pytest.raises(JournalError, match="truncated"):
            Session.loads(text[:length], **sim.connection)


def test_the_version_1_fixture_opens_completely(sim, path, resume_session, stub_tools):
    shutil.copy(ROOT / "tests/fixtures/journal-v1.jsonl", path)
    tools = [Tool(name, f"The {name} tool.", {"type": "object"}, lambda: "ran") for name in ("read", "timed", "late")]
    with resume_session(tools=[*tools, stub_tools.create_tool("pay", approval=True)], model=GPT) as session:
        assert session.model == GPT
        assert session.offered == {"read", "late", "pay"}
        assert str(session.cost)[:6] == "0.0170"
        assert [entry.purpose for entry in session.requests].count("turn") == 7
        session.approve(session.pending[0])
        session.run()
    assert get_result_texts(sim)[-1] == "pay done"
    assert all(text in get_last_prompt(sim).text for text in ("The story so far.", "Answer in French.", "Now pay."))
    assert PNG.data in str(get_last_prompt(sim).body)


def test_sigkill_loses_no_event_and_repeats_no_call(tmp_path):
    totals = run_crash_test(8, tmp_path)
    assert totals["acknowledged"] > 30
    assert totals["in_a_tool"] >= 3


def test_a_missing_tool_is_offered_again_when_it_is_passed_to_a_later_resume(journal_bytes, resume_session, stub_tools):
    with resume_session() as session:
        assert session.offered == set()
    with resume_session(tools=[stub_tools.a]) as session:
        assert session.offered == {"a"}


def test_a_denial_survives_a_restart_with_the_rest_of_its_batch(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.create_tool("pay", approval=True), stub_tools.log])
    sim.script(Reply(calls=[Call("pay"), Call("log")]))
    session.deny(session.run("Go.").pending[0])
    Session.loads(session.dumps(), tools=[stub_tools.pay, stub_tools.log], **sim.connection).run()
    assert stub_tools.executed == ["log"]
