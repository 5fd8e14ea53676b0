"""Skills that are symlinked or mounted, and directories of many skills."""

import shutil

import pytest

from harness import ConfigError, Skill, ToolError


def write_skill(directory, name="refunds", policy=None):
    directory.mkdir(parents=True)
    (directory / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Use for {name}.\n---\nCheck the order.")
    if policy:
        (directory / "references").mkdir()
        (directory / "references/policy.md").write_text(policy)
    return directory


def link_entries(directory, source):
    directory.mkdir(exist_ok=True)
    for name in ("SKILL.md", "references"):
        (directory / name).symlink_to(source / name)
    return directory


def test_files_linked_from_another_skill_directory_are_readable(tmp_path):
    source = write_skill(tmp_path / "dotfiles", policy="30 days.")
    (read_file,) = Skill.from_folder(link_entries(tmp_path / "refunds", source)).tools
    assert read_file.description.endswith(": references/policy.md")
    assert read_file(path="references/policy.md") == "30 days."


def test_a_linked_skill_file_exposes_no_unlinked_or_hidden_file(tmp_path):
    source = write_skill(tmp_path / "dotfiles", policy="30 days.")
    directory = link_entries(tmp_path / "refunds", source)
    for name in ("notes.md", ".env"):
        (source / name).write_text("private")
    (directory / "env.txt").symlink_to(source / ".env")
    (read_file,) = Skill.from_folder(directory).tools
    for path in ("notes.md", str(source / "notes.md"), "references/../notes.md", "env.txt"):
        with pytest.raises(ToolError, match="has no file"):
            read_file(path=path)


def test_a_link_to_a_file_with_another_name_adds_no_readable_directory(tmp_path):
    source = write_skill(tmp_path / "home", policy="private")
    (source / "SKILL.md").rename(source / "draft.md")
    (source / "SKILL.md").symlink_to("draft.md")
    assert Skill.from_folder(link_entries(tmp_path / "refunds", source)).tools == ()


def test_a_kubernetes_volume_is_readable_after_an_update(tmp_path):
    (tmp_path / "..data").symlink_to(write_skill(tmp_path / "..revision_1", policy="30 days."))
    (read_file,) = Skill.from_folder(link_entries(tmp_path, tmp_path / "..data")).tools
    (tmp_path / "..data").unlink()
    (tmp_path / "..data").symlink_to(write_skill(tmp_path / "..revision_2", policy="60 days."))
    shutil.rmtree(tmp_path / "..revision_1")
    assert read_file(path="references/policy.md") == "60 days."


def test_load_all_finds_nested_and_linked_skills(tmp_path):
    root = tmp_path / "skills"
    write_skill(root / "billing/refunds")
    write_skill(root / "billing/refunds/examples", "example")
    write_skill(root / ".git/old", "old")
    (root / "linked").symlink_to(write_skill(tmp_path / "elsewhere", "returns"))
    (root / "loop").symlink_to(root)
    (root / "README.md").write_text("Our skills.")
    assert [skill.name for skill in Skill.load_all(root)] == ["refunds", "returns"]


def test_load_all_skips_invalid_and_duplicate_skills_with_a_warning(tmp_path, caplog):
    (write_skill(tmp_path / "a") / "SKILL.md").write_text("# No front matter")
    write_skill(tmp_path / "b")
    write_skill(tmp_path / "c")
    assert [skill.name for skill in Skill.load_all(tmp_path)] == ["refunds"]
    assert "must start with front matter: its name and description" in caplog.text
    assert "conflicts with the earlier skill 'refunds'" in caplog.text


@pytest.mark.parametrize(("path", "message"), [(".", "SKILL.md at some depth"), ("missing", "No such file")])
def test_load_all_raises_if_no_skill_loads(tmp_path, path, message):
    with pytest.raises(ConfigError, match=message):
        Skill.load_all(tmp_path / path)
