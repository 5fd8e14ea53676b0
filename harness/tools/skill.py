"""Skills: toolsets with instructions, in the directory format of https://agentskills.io."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from harness.model.content import replace_surrogates
from harness.model.errors import ConfigError, HarnessError
from harness.tools.skill_files import SkillFiles, find_skill_directories, find_skill_file
from harness.tools.tool import Tool
from harness.tools.toolset import Toolset

log = logging.getLogger("harness")


class Skill(Toolset):
    """Instructions for one kind of task, with the tools that the task needs."""

    def __init__(
        self,
        name: str,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        *,
        description: str,
        instructions: str,
        disable_model_invocation: bool = False,
    ) -> None:
        """Define a skill in code.

        Args:
            name: The name that `offer`, `retract` and the model use.
            tools: The skill's tools or functions.
            description: When to use the skill. The model sees this before it loads the skill.
            instructions: The text that the model receives while the skill is offered.
            disable_model_invocation: Whether only the application can offer the skill, even if it is in `findable=`.

        Raises:
            ConfigError: `name` or `description` is empty, or an argument has the wrong type.
        """
        super().__init__(name, tools, instructions=instructions)
        if not isinstance(description, str) or not description.strip():
            raise ConfigError(f"The skill {name!r} requires a description that says when to use it.")
        self.description = replace_surrogates(description.strip())
        self.disable_model_invocation = disable_model_invocation

    @classmethod
    def from_folder(cls, path: str | os.PathLike[str], tools: Iterable[Tool | Callable[..., Any]] = ()) -> Self:
        """Load a skill from its directory.

        Args:
            path: The directory that contains `SKILL.md`, or that file.
            tools: Additional tools or functions for the skill.

        Returns:
            The skill. If the directory has other files, it includes a tool that reads them.

        Raises:
            ConfigError: `SKILL.md` is missing, unreadable or invalid.
        """
        from harness.tools.skill_format import parse_skill_file

        file = find_skill_file(Path(path))
        document = parse_skill_file(file)
        skill = cls(
            document.name or file.parent.name,
            tools,
            description=document.description,
            instructions=document.instructions,
            disable_model_invocation=document.disable_model_invocation,
        )
        if read_tool := SkillFiles(file).build_read_tool(skill.name):
            skill.tools = (*skill.tools, read_tool)
        return skill

    @classmethod
    def load_all(cls, path: str | os.PathLike[str]) -> list[Self]:
        """Load every skill under a directory. An invalid or duplicate skill is skipped with a warning.

        Args:
            path: The directory to search recursively.

        Returns:
            The skills, sorted by path.

        Raises:
            ConfigError: No skill could be loaded.
        """
        skills: dict[str, Self] = {}
        errors = []
        for directory in find_skill_directories(Path(path).expanduser()):
            try:
                skill = cls.from_folder(directory)
            except HarnessError as error:
                errors.append(str(error))
                continue
            # Names that differ only in "-" and "_" would have the same read_NAME_file tool.
            first = skills.setdefault(skill.name.replace("-", "_"), skill)
            if first is not skill:
                errors.append(f"{directory}: the name {skill.name!r} conflicts with the earlier skill {first.name!r}.")
        if not skills:
            cause = errors[0] if errors else "It must be a directory with a SKILL.md at some depth."
            raise ConfigError(f"No skill can be loaded from {path}. {cause}")
        for message in errors:
            log.warning("A skill is skipped. %s", message)
        return list(skills.values())
