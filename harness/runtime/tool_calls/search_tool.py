"""The built-in tools with which the model searches the `findable` tools and loads a `findable` skill."""

from harness.engine.events import OfferAction, OfferChanged
from harness.engine.offers import OfferState
from harness.model.errors import ConfigError, ToolError
from harness.model.messages import Definition
from harness.runtime.core.event_log import atomic
from harness.runtime.registry.selection import ToolLike
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.runtime.tool_calls.call_tracker import get_current_call
from harness.tools.search import Ranker, WordRanker, find_best_matches
from harness.tools.skill import Skill
from harness.tools.skill_discovery import build_skill_tools
from harness.tools.tool import READ_ONLY_ANNOTATIONS, Tool

SEARCH_TOOL_NAME = "search_tools"
_QUERY_SCHEMA = {"type": "string", "description": "A few words on what the tool should do, and to what."}


class ToolFinder:
    """The tools that the application passed as `findable`. A session shares one instance with its sub-agents."""

    def __init__(self, ranker: Ranker | None) -> None:
        if ranker is not None and not callable(ranker):
            raise ConfigError(
                f"ranker= takes a function of a query and the tools that returns ranked names, "
                f"not {type(ranker).__name__}."
            )
        self._ranker = ranker or WordRanker()
        self._tool_names: set[str] = set()
        self._toolset_names: set[str] = set()
        self._corpus: tuple[Definition, ...] = ()
        self._corpus_key: tuple[OfferState, int] | None = None

    def register_findable(self, registry: ToolRegistry, findable: list[ToolLike]) -> list[Tool]:
        """Register the `findable` items and the built-in tools that find them. Return those built-in tools."""
        skills = {item.name: item for item in findable if isinstance(item, Skill)}
        searchable = [item for item in findable if not isinstance(item, Skill)]
        registry.register_tools(list(skills.values()))
        selection = registry.register_tools(searchable)
        self._tool_names, self._toolset_names = set(selection.names), set(selection.toolsets)

        built_in_tools = [self._build_search_tool()] if searchable else []
        built_in_tools += build_skill_tools(skills.values(), _load_skill)
        for tool in built_in_tools:
            if tool.name in registry.catalog.tools:
                raise ConfigError(
                    f"With findable=, the name {tool.name!r} is taken by a built-in tool. Rename your tool."
                )
        registry.register_tools(list(built_in_tools))
        return built_in_tools

    def _build_search_tool(self) -> Tool:
        description = "Search for more tools. Those that match become available at once."
        schema = {"type": "object", "properties": {"query": _QUERY_SCHEMA}, "required": ["query"]}
        return Tool(SEARCH_TOOL_NAME, description, schema, self._search_tools, annotations=READ_ONLY_ANNOTATIONS)

    def _search_tools(self, query: str) -> str:
        registry = get_current_call().registry
        corpus, allowed_names = _list_candidates(registry, self)
        wire_names = _offer_matches(registry, find_best_matches(self._ranker, query, corpus, allowed_names))
        if wire_names:
            return f"Now available: {', '.join(wire_names)}."
        if registry.parent:
            return "No tool matches. A sub-agent has only the tools that it was given."
        return "No tool matches. Try other words."

    def get_corpus(self, offers: OfferState) -> tuple[Definition, ...]:
        """Return the definitions to search. The same object is returned until they change, so a ranker can cache."""
        if self._corpus_key is None or self._corpus_key[0] is not offers or self._corpus_key[1] != offers.revision:
            corpus = tuple(
                tool
                for name, tool in offers.known.items()
                if (name in self._tool_names or tool.group in self._toolset_names) and not tool.destructive
            )
            self._corpus_key = (offers, offers.revision)
            if corpus != self._corpus:
                self._corpus = corpus
        return self._corpus


def _find_forbidden_names(offers: OfferState) -> set[str]:
    """Return the names of the tools that a search or a skill may not add to the offered set."""
    forbidden = offers.retracted | offers.unavailable
    if offers.retracted_groups:
        forbidden |= {name for name, tool in offers.known.items() if tool.group in offers.retracted_groups}
    if offers.allowed_tools is not None:
        forbidden |= offers.known.keys() - offers.allowed_tools
    return forbidden


@atomic
def _list_candidates(registry: ToolRegistry, finder: ToolFinder) -> tuple[tuple[Definition, ...], set[str]]:
    """Return the search corpus, and the names in it that may be offered."""
    registry.refresh_offers()
    offers = registry.event_log.state.offers
    corpus = finder.get_corpus(offers)
    return corpus, {tool.name for tool in corpus} - _find_forbidden_names(offers)


@atomic
def _offer_matches(registry: ToolRegistry, names: list[str]) -> list[str]:
    """Offer the tools `names`, except any that were retracted during the search, and return their wire names."""
    registry.refresh_offers()
    offers = registry.event_log.state.offers
    known, forbidden = offers.known, _find_forbidden_names(offers)
    tools = [known[name] for name in names if name not in forbidden and not known[name].destructive]
    registry.connection.endpoint.check_hosted_tools(tools)
    if tools:
        registry.event_log.engine.record_event(OfferChanged(OfferAction.OFFER, tuple(tool.name for tool in tools)))
    return [tool.wire for tool in tools]


def _load_skill(name: str) -> str:
    _offer_skill(get_current_call().registry, name)
    return f"The skill {name!r} is loaded."


@atomic
def _offer_skill(registry: ToolRegistry, name: str) -> None:
    offers = registry.event_log.state.offers
    is_outside_limit = offers.allowed_tools is not None and name not in offers.active_instructions
    if name in offers.retracted_groups or name in offers.group_cooldowns or is_outside_limit:
        raise ToolError(f"The skill {name!r} is not available.")
    selection = registry.select_tools([registry.catalog.toolsets[name]])
    forbidden = _find_forbidden_names(registry.event_log.state.offers)
    selection.member_names = [member for member in selection.member_names if member not in forbidden]
    registry.offer_selection(selection)
