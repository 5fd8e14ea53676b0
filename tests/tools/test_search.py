"""Tool search: the built-in ranker, custom rankers, and which tools a search may return."""

import json

import pytest
from support import (
    DATA_DIRECTORY,
    OPUS,
    every_model,
    every_session_class,
    get_last_prompt,
    get_result_texts,
    needs_data,
    resolve_result,
)

from harness import ConfigError, Session, Toolset, WordRanker
from harness.plugin import Definition
from harness.testing import Call
from harness.tools.search import find_best_matches


def build_search_call(query):
    return Call("search_tools", {"query": query})


def build_definition(name, description="", **properties):
    return Definition(name, name, description, {"type": "object", "properties": properties})


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("invoice", ["sendInvoice", "archive", "export"]),
        ("ARCHIVING", ["archive"]),
        ("make a folder", ["create_directory"]),
        ("the of and", []),
        ("zebra", []),
    ],
)
def test_a_term_weighs_most_in_a_name_and_least_in_a_parameter(query, expected):
    tools = (
        build_definition("export", "Export records.", invoice={"type": "string"}),
        build_definition("archive", "Keep invoices.", year={"type": "integer"}),
        build_definition("sendInvoice", "Mail the bill.", address={"type": "string"}),
        build_definition("create_directory", "On disk.", path={"type": "string"}),
    )
    assert WordRanker()(query, tools) == expected


def test_the_word_ranker_reindexes_a_changed_pool():
    ranker, tools = WordRanker(), [build_definition("mail")]
    assert ranker("mail", ()) == []
    assert ranker("mail", tools) == ["mail"]
    tools[0] = build_definition("mail_merge")
    assert ranker("mail", tools) == ["mail_merge"]


@needs_data
def test_recall_on_toole_matches_the_documentation():
    data = json.loads((DATA_DIRECTORY / "retrieval/toole.json").read_text(encoding="utf-8"))
    tools = tuple(build_definition(tool["name"], tool["description"]) for tool in data["tools"])
    ranker, held_out = WordRanker(), data["queries"][1000:]
    hit_count = sum(row["labels"][0] in ranker(row["query"], tools)[:5] for row in held_out)
    assert round(hit_count / len(held_out), 3) == 0.609


@pytest.mark.parametrize("ranker_result", [None, "mail", [build_definition("mail")], [("mail", 0.9)]])
def test_a_ranker_that_returns_no_names_is_rejected(ranker_result):
    with pytest.raises(ConfigError, match="must return tool names"):
        find_best_matches(lambda query, tools: ranker_result, "mail", (), {"mail"})


def test_a_custom_ranker_decides_the_order_but_cannot_offer_an_excluded_tool(create_session, sim, stub_tools):
    pools = []

    def ranker(query, tools):
        pools.append(tools)
        return ["invented", "withheld", "wipe", "t7", "t7", "t6", "t5", "t4", "t3", "t2", "t1"]

    findable = [
        *(stub_tools.create_tool(f"t{index}") for index in range(8)),
        stub_tools.create_tool("wipe", destructive=True),
    ]
    session = create_session(OPUS, tools=[stub_tools.withheld], offered=[], findable=findable, ranker=ranker)
    session.retract("t6")
    sim.script(build_search_call("one"), build_search_call("two"), "Done.")
    session.run("Go.")
    assert session.offered == {"search_tools", "t7", "t5", "t4", "t3", "t2"}
    assert pools[0] is pools[1]


@every_model
@every_session_class
def test_only_search_results_become_visible(create_session, sim, stub_tools, model, kind):
    pool = [
        stub_tools.create_tool("createIssue", description="Open a ticket."),
        stub_tools.create_tool("get_weather", description="Forecasts."),
    ]
    session = create_session(model, kind, findable=pool)
    sim.script(build_search_call("creating issues"), Call("createIssue"), build_search_call("zebras"), "Done.")
    resolve_result(session.run("Go."))
    assert stub_tools.executed == ["createIssue"]
    assert session.offered == {"search_tools", "createIssue"}
    assert "get_weather" not in get_last_prompt(sim).visible
    assert get_result_texts(sim)[-1].startswith("No tool matches")


def test_withheld_retracted_and_destructive_tools_are_never_findable(create_session, sim, stub_tools):
    def create_mail_tool(name, **options):
        return stub_tools.create_tool(name, description="Mail.", **options)

    pool = [
        create_mail_tool("found"),
        create_mail_tool("retracted"),
        create_mail_tool("resting"),
        create_mail_tool("wipe", destructive=True),
        Toolset("set", [create_mail_tool("member")]),
    ]
    session = create_session(OPUS, tools=[create_mail_tool("withheld")], offered=[], findable=pool)
    session.retract("retracted", "set")
    session.retract("resting", seconds=30)
    child = session.child()
    for searcher in (child, session):
        sim.script(build_search_call("mail"), "Done.")
        searcher.run("Go.")
    assert session.offered == {"search_tools", "found"}
    assert child.offered == {"search_tools"}
    sim.clock.advance(30)
    with Session.loads(
        session.dumps(), tools=[stub_tools.withheld], findable=pool, clock=sim.clock, **sim.connection
    ) as resumed:
        sim.script(build_search_call("mail"), "Done.")
        resumed.run("Again.")
        assert resumed.offered == {"search_tools", "found", "resting"}
