"""Finds skills on disk, and gives the model read access to the files that a skill bundles."""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.model.content import Part, parse_part, read_bytes
from harness.model.errors import ConfigError, HarnessError, ToolError, suggest_closest
from harness.tools.tool import Tool

MAX_FILE_BYTES = 5 * 2**20
MAX_FILES_LISTED = 50


def find_skill_file(path: Path) -> Path:
    """Return the SKILL.md in the directory `path`. `path` may also be that file."""
    directory = path.expanduser()
    if _is_skill_file(directory.name):
        directory = directory.parent
    try:
        matches = sorted(entry.name for entry in directory.iterdir() if _is_skill_file(entry.name))
    except OSError as error:
        raise ConfigError(f"Cannot read the skill directory {path}: {error.strerror}.") from None
    if not matches:
        raise ConfigError(f"{path} has no SKILL.md. Pass the directory of one skill, or use Skill.load_all().")
    return directory.resolve() / matches[0]


def find_skill_directories(root: Path) -> Iterator[Path]:
    """Yield each directory under `root` that has a SKILL.md, or cannot be read. A skill's files are not searched."""
    errors: list[OSError] = []
    for directory, subdirectories, file_names in _walk_tree(root, lambda _: True, errors.append):
        if any(map(_is_skill_file, file_names)):
            yield directory
            if directory != root:
                subdirectories.clear()
    yield from (Path(error.filename) for error in errors)


class SkillFiles:
    """The files in a skill's directory, except hidden ones such as `.env` and symlinks that leave the skill."""

    def __init__(self, skill_file: Path) -> None:
        self._skill_file = skill_file
        self._root = skill_file.parent

    def build_read_tool(self, skill_name: str) -> Tool | None:
        """Return the tool that reads the files, or None if SKILL.md is the only file."""
        bundled = (path for path in self._iter_paths() if path != self._skill_file.name)
        paths = list(itertools.islice(bundled, MAX_FILES_LISTED + 1))
        if not paths:
            return None
        listing = ", ".join(paths[:MAX_FILES_LISTED])
        if len(paths) > MAX_FILES_LISTED:
            listing += " and more"
        path_schema = {"type": "string", "description": "The file's path inside the skill's folder."}
        return Tool(
            f"read_{skill_name.replace('-', '_')}_file",
            f"Read a file of the skill {skill_name!r}. Its files are: {listing}",
            {"type": "object", "properties": {"path": path_schema}, "required": ["path"]},
            self._read_file,
            parallel=True,
        )

    def _iter_paths(self) -> Iterator[str]:
        for directory, _, file_names in _walk_tree(self._root, lambda path: self._resolve_path(path) is not None):
            for name in file_names:
                target = self._resolve_path(directory / name)
                if target and target.is_file():
                    yield (directory / name).relative_to(self._root).as_posix()

    def _read_file(self, path: str) -> Part:
        file = self._resolve_path(self._root / path)
        if file is None or not file.is_file():
            hint = suggest_closest(path, itertools.islice(self._iter_paths(), 1_000))
            raise ToolError(f"The skill has no file {path!r}. {hint}".strip())
        try:
            return parse_part(read_bytes(file, MAX_FILE_BYTES, "file"), file.name)
        except HarnessError as error:
            raise ToolError(str(error).replace(str(file), path)) from None

    def _resolve_path(self, path: Path) -> Path | None:
        """Return the real path of `path`, or None if it is missing, hidden or outside the skill."""
        if ".." in path.parts or not path.is_relative_to(self._root):
            return None
        try:
            target = path.resolve(strict=True)
            # Dotfile managers and Kubernetes volumes link each file into another directory. The latter replace that
            # directory on every update, so it is resolved each time.
            source = self._skill_file.resolve()
        except (OSError, ValueError, RuntimeError):  # RuntimeError is a symlink loop.
            return None
        roots = (self._root, source.parent) if _is_skill_file(source.name) else (self._root,)
        for root in roots:
            if target.is_relative_to(root) and not any(map(_is_hidden, target.relative_to(root).parts)):
                return target
        return None


def _walk_tree(
    root: Path, may_enter: Callable[[Path], bool], on_error: Callable[[OSError], None] | None = None
) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Like `os.walk`, but sorted and without hidden entries. It follows symlinks, and enters each directory once."""
    visited = set()
    for parent, subdirectories, file_names in os.walk(root, onerror=on_error, followlinks=True):
        directory = Path(parent)
        real_path = directory.resolve()
        if real_path in visited or not may_enter(directory):
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not _is_hidden(name))
        yield directory, subdirectories, sorted(name for name in file_names if not _is_hidden(name))


def _is_skill_file(name: str) -> bool:
    return name.lower() == "skill.md"


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__pycache__"
