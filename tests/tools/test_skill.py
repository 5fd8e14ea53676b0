"""Loading a skill from its directory, and reading its bundled files."""

import os

import pytest
from support import OPUS, get_last_prompt, get_result_texts

from harness import ConfigError, Document, ToolError
from harness.testing import Call
from harness.tools.skill import Skill
from harness.tools.skill_files import MAX_FILE_BYTES

SKILL_TEXT = "---\nname: refund-desk\ndescription: Use for refunds.\n---\n\nCheck the order.\n\n---\n\nThen refund.\n"


@pytest.fixture
def directory(tmp_path):
    directory = tmp_path / "refund-desk"
    directory.mkdir()
    (directory / "SKILL.md").write_text(SKILL_TEXT)
    return directory


@pytest.mark.parametrize(
    "content",
    [
        SKILL_TEXT.encode(),
        SKILL_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        SKILL_TEXT.encode("utf-16"),
        ("\n" + SKILL_TEXT.replace("name:", "Name:").replace("---\n", "---  \n", 2)).encode(),
        SKILL_TEXT.replace("name: refund-desk\n", "license: MIT\nmetadata:\n  version: 1\n").encode(),
        SKILL_TEXT.replace("Use for refunds.", "Use for\n  refunds.").encode(),
        SKILL_TEXT.replace("Use for refunds.", ">\n  Use for\n  refunds.").encode(),
        SKILL_TEXT.replace("Use for refunds.", '"Use for refunds."').encode(),
    ],
)
def test_encodings_line_endings_and_yaml_styles_parse_identically(directory, content):
    (directory / "SKILL.md").write_bytes(content)
    skill = Skill.from_folder(directory)
    assert skill.name == "refund-desk"
    assert skill.description == "Use for refunds."
    assert skill.tools == ()
    assert skill.instructions == "Check the order.\n\n---\n\nThen refund."


def test_a_description_needs_no_quotes(directory):
    (directory / "SKILL.md").write_text(SKILL_TEXT.replace("Use for refunds.", "Use when: order #7 is late"))
    assert Skill.from_folder(directory / "SKILL.md").description == "Use when: order #7 is late"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Refunds", "between two lines of ---"),
        ("---\nname: a\n---\nText", "requires a line `description"),
        ("---\nname: [a]\ndescription: b\n---\n", "name must be a string"),
        ("---\ndescription: a\nDescription: b\n---\n", "'description' appears twice"),
        (SKILL_TEXT + "x" * 2**20, "limit of 1 MiB"),
    ],
    ids=range(5),
)
def test_an_invalid_skill_is_rejected_with_the_reason(directory, text, message):
    (directory / "SKILL.md").write_text(text)
    with pytest.raises(ConfigError, match=message):
        Skill.from_folder(directory)


def test_a_directory_without_a_skill_file_is_rejected(directory):
    with pytest.raises(ConfigError, match=r"has no SKILL\.md"):
        Skill.from_folder(directory.parent)
    with pytest.raises(ConfigError, match="Cannot read"):
        Skill.from_folder(directory / "gone")


def test_files_are_read_only_from_inside_the_directory(directory, stub_tools):
    outside = directory.parent / "outside.txt"
    outside.write_text("private")
    (directory / "references").mkdir()
    (directory / "references/policy.md").write_text("30 days.")
    (directory / "form.pdf").write_bytes(b"%PDF-1.7")
    (directory / "large.txt").write_bytes(b"x" * (MAX_FILE_BYTES + 1))
    (directory / ".env").write_text("private")
    (directory / "link.txt").symlink_to(outside)
    (directory / "env.txt").symlink_to(directory / ".env")
    (directory / "up").symlink_to(directory.parent)
    (directory / "loop").symlink_to(directory / "loop")
    os.mkfifo(directory / "pipe")

    refund, read_file = Skill.from_folder(directory, tools=[stub_tools.refund]).tools
    assert refund == stub_tools.refund
    assert read_file.name == "read_refund_desk_file"
    assert read_file.description.endswith(": form.pdf, large.txt, references/policy.md")
    assert read_file(path="./references/policy.md") == "30 days."
    assert isinstance(read_file(path="form.pdf"), Document)
    for path in ("../outside.txt", str(outside), "link.txt", "up/outside.txt", ".env", "env.txt", "loop", "pipe", "\0"):
        with pytest.raises(ToolError, match="has no file"):
            read_file(path=path)
    with pytest.raises(ToolError, match=r"^The file large\.txt is over the limit"):
        read_file(path="large.txt")


def test_a_model_loads_a_skill_and_reads_its_file(create_session, sim, directory):
    (directory / "policy.md").write_text("30 days.")
    read_file = Call("read_refund_desk_file", {"path": "policy.md"})
    session = create_session(OPUS, findable=[Skill.from_folder(directory)])
    sim.script(Call("load_skill", {"name": "refund-desk"}), read_file, "Done.", read_file, "Oh.")
    session.run("One.")
    assert get_result_texts(sim)[-1] == "30 days."
    assert "Check the order." in get_last_prompt(sim).text
    session.retract("refund-desk")
    session.run("Two.")
    assert get_result_texts(sim).count("30 days.") == 1
