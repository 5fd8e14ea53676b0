"""The tools with which a model discovers and loads findable skills."""

from collections.abc import Callable, Iterable

from harness.model.errors import ToolError
from harness.model.messages import Definition
from harness.tools.search import MAX_SEARCH_RESULTS, WordRanker
from harness.tools.skill import Skill
from harness.tools.tool import MAX_DESCRIPTION_CHARS, READ_ONLY_ANNOTATIONS, Tool

LOAD_TOOL_NAME, SEARCH_TOOL_NAME = "load_skill", "search_skills"
_LOAD_DESCRIPTION = "Load a skill, to get its instructions and its tools."


def build_skill_tools(skills: Iterable[Skill], load_skill: Callable[[str], str]) -> list[Tool]:
    """Return the tools for the `skills` that the model may invoke. `load_skill(name)` offers one of them.

    The load tool's description lists the skills. Above MAX_DESCRIPTION_CHARS, a search tool replaces the list.
    """
    descriptions = {skill.name: skill.description for skill in skills if not skill.disable_model_invocation}
    if not descriptions:
        return []

    def format_listing(names: Iterable[str]) -> str:
        return "\n".join(f"- {name}: {descriptions[name]}" for name in names)

    description = f"{_LOAD_DESCRIPTION} The skills are:\n{format_listing(descriptions)}"
    if len(description) <= MAX_DESCRIPTION_CHARS:
        schema = _build_schema("name", enum=list(descriptions))
        return [Tool(LOAD_TOOL_NAME, description, schema, load_skill, annotations=READ_ONLY_ANNOTATIONS)]

    ranker = WordRanker()
    definitions = tuple(
        Definition(name=name, wire=name, description=text, parameters={}) for name, text in descriptions.items()
    )

    def search_skills(query: str) -> str:
        return format_listing(ranker(query, definitions)[:MAX_SEARCH_RESULTS]) or "No skill matches. Try other words."

    def load_listed_skill(name: str) -> str:
        if name not in descriptions:
            raise ToolError(f"There is no skill {name!r:.80}. Get its name from {SEARCH_TOOL_NAME}.")
        return load_skill(name)

    return [
        Tool(
            SEARCH_TOOL_NAME,
            f"Search {len(descriptions):,} skills: instructions for particular tasks. Search before a new task.",
            _build_schema("query", description="A few words on the task."),
            search_skills,
            annotations=READ_ONLY_ANNOTATIONS,
        ),
        Tool(
            LOAD_TOOL_NAME,
            f"{_LOAD_DESCRIPTION} Get its name from {SEARCH_TOOL_NAME}.",
            _build_schema("name"),
            load_listed_skill,
            annotations=READ_ONLY_ANNOTATIONS,
        ),
    ]


def _build_schema(argument: str, **keywords: object) -> dict[str, object]:
    return {"type": "object", "properties": {argument: {"type": "string", **keywords}}, "required": [argument]}
