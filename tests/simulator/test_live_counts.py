"""The simulator against cache reads that others measured on the live APIs.

The counts are from github.com/olaservo/mcp-progressive-disclosure-evals (docs/dev-journal-2026-11-19.md), and the
removal's from github.com/aaif-goose/goose/pull/10743. Their prompts are not public. So each test pads its system prompt
and its tools to the token counts that they measured with a plain tool list. The simulator predicts the other counts.
"""

import pytest

from harness.simulator import read_prompt


def find_padding(build_body, tokens, api):
    """Return the shortest padding for which `build_body(padding)` has at least `tokens` tokens."""
    low, high = 1, 100_000
    while low < high:
        middle = (low + high) // 2
        if read_prompt(build_body("x" * middle), api).tokens < tokens:
            low = middle + 1
        else:
            high = middle
    return "x" * low


def approximate_count(count):
    """Allow a 0.5% error, because the wrapper tokens of calls and messages are estimates."""
    return pytest.approx(count, rel=0.005)


# GPT-6.1


def build_function(name, description="", **fields):
    return {"type": "function", "name": name, "description": description, "parameters": {"type": "object"}, **fields}


def build_call_items(call_id, name):
    call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": '{"name":"kv-api"}'}
    return [call, {"type": "function_call_output", "call_id": call_id, "output": "Opened 'kv-api'."}]


def build_search_items(call_id, tool):
    search = {"execution": "client", "call_id": call_id, "status": "completed"}
    call = {"type": "tool_search_call", "arguments": {"name": "kv-api"}, **search}
    return [call, {"type": "tool_search_output", "tools": [{**tool, "defer_loading": True}], **search}]


def build_addition_items(call_id, tool):
    return [*build_call_items(call_id, "open"), {"type": "additional_tools", "role": "developer", "tools": [tool]}]


@pytest.fixture
def measure_gpt(sim, openai_client):
    """A function that adds two tools with `load`, and returns the input and cache read tokens of each later request."""

    def build_body(padding, *items, tools=()):
        initial_items = [{"role": "developer", "content": padding}, {"role": "user", "content": "List the keys."}]
        return {"model": "gpt-6.1-terra", "tools": [build_function("open"), *tools], "input": [*initial_items, *items]}

    middle_items = [
        *build_call_items("c2", "kv"),
        {"role": "assistant", "content": "Listed."},
        {"role": "user", "content": "Now D1."},
    ]
    padding = find_padding(build_body, 6795, "openai")
    first_call, both_calls = (
        build_call_items("c1", "open"),
        [*build_call_items("c1", "open"), *middle_items, *build_call_items("c3", "open")],
    )
    kv = build_function(
        "kv",
        find_padding(lambda text: build_body(padding, *first_call, tools=[build_function("kv", text)]), 9464, "openai"),
    )
    d1 = build_function(
        "d1",
        find_padding(
            lambda text: build_body(padding, *both_calls, tools=[kv, build_function("d1", text)]), 11334, "openai"
        ),
    )

    def measure_requests(load):
        if load:
            first = build_body(padding, *load("c1", kv))
            second = build_body(padding, *load("c1", kv), *middle_items, *load("c3", d1))
        else:
            first, second = (
                build_body(padding, *first_call, tools=[kv]),
                build_body(padding, *both_calls, tools=[kv, d1]),
            )
        for request in (build_body(padding), first, first, second):
            openai_client.post("/responses", body=request, cast_to=object)
        return [(exchange.prompt.tokens, exchange.usage.cache_read) for exchange in sim.exchanges[1:]]

    return measure_requests


def test_gpt_caches_the_output_of_a_search(measure_gpt):
    live_counts = [(9576, 6800), (9576, 9573), (11553, 9573)]
    assert measure_gpt(build_search_items) == [approximate_count(counts) for counts in live_counts]


def test_gpt_reads_nothing_from_an_additional_tools_item_that_comes_last(measure_gpt):
    live_counts = [(9558, 6792), (9558, 6827), (11526, 6827)]
    assert measure_gpt(build_addition_items) == [approximate_count(counts) for counts in live_counts]


def test_gpt_reads_nothing_after_the_list_is_edited(measure_gpt):
    first, _, second = measure_gpt(None)
    assert first[1] == 0
    assert second[1] == 0


# Claude Haiku 5.5 and Opus 5

TOOL_CHANGES_HEADER = {"anthropic-beta": "mid-conversation-tool-changes-2026-07-01"}


def build_custom_tool(name, description="", **fields):
    return {"name": name, "description": description, "input_schema": {"type": "object"}, **fields}


def build_call_messages(content):
    call = {"type": "tool_use", "id": "c1", "name": "open", "input": {"name": "kv-api"}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": content}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def build_tool_change(kind, name):
    return {"role": "system", "content": [{"type": kind, "tool": {"type": "tool_reference", "name": name}}]}


def build_claude_body(padding, *messages, tools=(), model="claude-haiku-5-5"):
    return {
        "model": model,
        "max_tokens": 100,
        "cache_control": {"type": "ephemeral"},
        "system": padding,
        "tools": [build_custom_tool("open"), *tools],
        "messages": [{"role": "user", "content": "List the keys."}, *messages],
    }


def measure_cache_usage(sim, anthropic_client, *bodies):
    for body in bodies:
        anthropic_client.post("/v1/messages", body=body, cast_to=object, options={"headers": TOOL_CHANGES_HEADER})
    return [(exchange.usage.cache_write, exchange.usage.cache_read) for exchange in sim.exchanges]


@pytest.mark.parametrize(
    ("load", "live_counts"),
    [
        (
            [*build_call_messages("Opened."), build_tool_change("tool_addition", "kv")],
            [(8189, 0), (7051, 8189), (0, 15240)],
        ),
        (build_call_messages([{"type": "tool_reference", "tool_name": "kv"}]), [(8199, 0), (7008, 8199), (0, 15207)]),
        (None, [(8098, 0), (15106, 0), (0, 15106)]),
    ],
    ids=["tool_addition", "tool_reference", "an edited list"],
)
def test_claude_cache_usage_matches_across_a_tool_addition(sim, anthropic_client, load, live_counts):
    padding = find_padding(build_claude_body, 8098 + 3, "anthropic")
    first_call = build_call_messages("Opened.")
    text = find_padding(
        lambda text: build_claude_body(padding, *first_call, tools=[build_custom_tool("kv", text)]),
        15106 + 3,
        "anthropic",
    )
    if load:
        deferred = [build_custom_tool("kv", text, defer_loading=True)]
        first, second = build_claude_body(padding, tools=deferred), build_claude_body(padding, *load, tools=deferred)
    else:
        first, second = (
            build_claude_body(padding),
            build_claude_body(padding, *first_call, tools=[build_custom_tool("kv", text)]),
        )
    assert measure_cache_usage(sim, anthropic_client, first, second, second) == [
        approximate_count(counts) for counts in live_counts
    ]


def test_claude_cache_reads_match_across_a_tool_removal(sim, anthropic_client):
    def build_body(padding, *messages):
        return build_claude_body(padding, *messages, tools=[build_custom_tool("kv")], model="claude-opus-5")

    padding, first_call = find_padding(build_body, 11876 + 3, "anthropic"), build_call_messages("Opened.")
    removed = build_body(padding, *first_call, build_tool_change("tool_removal", "kv"))
    edited = build_claude_body(padding, *first_call, model="claude-opus-5")
    assert [read for _, read in measure_cache_usage(sim, anthropic_client, build_body(padding), removed, edited)] == [
        0,
        11876,
        0,
    ]


# Claude through OpenRouter

OPENROUTER_MODEL = "anthropic/claude-haiku-5.5"


def test_claude_on_openrouter_messages_has_the_cache_usage_of_the_direct_api(sim, anthropic_client):
    def build_body(padding, *messages, tools=()):
        return build_claude_body(padding, *messages, tools=tools, model=OPENROUTER_MODEL)

    padding, first_call = find_padding(build_body, 8098 + 3, "anthropic"), build_call_messages("Opened.")
    text = find_padding(
        lambda text: build_body(padding, *first_call, tools=[build_custom_tool("kv", text)]), 15106 + 3, "anthropic"
    )
    deferred = [build_custom_tool("kv", text, defer_loading=True)]
    loaded = build_body(padding, *first_call, build_tool_change("tool_addition", "kv"), tools=deferred)
    counts = measure_cache_usage(sim, anthropic_client, build_body(padding, tools=deferred), loaded, loaded)
    assert counts == [approximate_count(expected) for expected in [(8189, 0), (7051, 8189), (0, 15240)]]


def test_claude_on_openrouter_chat_is_cached_by_a_top_level_breakpoint(sim, openai_client):
    def build_body(padding, *messages, names=("open",)):
        return {
            "model": OPENROUTER_MODEL,
            "cache_control": {"type": "ephemeral"},
            "tools": [{"type": "function", "function": {"name": name}} for name in names],
            "messages": [
                {"role": "system", "content": padding},
                {"role": "user", "content": "List the keys."},
                *messages,
            ],
        }

    call = {"id": "c1", "type": "function", "function": {"name": "open", "arguments": '{"name":"kv-api"}'}}
    first_call = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Opened."},
    ]
    padding = find_padding(lambda padding: build_body(padding, *first_call), 8255, "openai-chat")
    for request in (
        build_body(padding),
        build_body(padding, *first_call),
        build_body(padding, *first_call, names=("open", "kv")),
    ):
        openai_client.post("/chat/completions", body=request, cast_to=object)
    assert [exchange.usage.cache_read for exchange in sim.exchanges] == [0, approximate_count(8195), 0]


# Gemini 4


def test_gemini_cache_reads_match_across_a_client_side_search(sim, gemini_client):
    def build_body(padding, result=None, tools=()):
        search = {"type": "tool_search", "execution": "client", "name": "open"}
        steps = [{"type": "user_input", "content": [{"type": "text", "text": "List the keys."}]}]
        if result:
            call = {"type": "function_call", "id": "c1", "name": "open", "arguments": {"name": "kv-api"}}
            result_step = {"type": "function_result", "call_id": "c1", "name": "open", "result": result}
            steps += [{"type": "thought", "signature": "c2lnbmVk"}, call, result_step]
        return {"model": "gemini-4-hydrogen", "system_instruction": padding, "tools": [search, *tools], "input": steps}

    padding = find_padding(build_body, 9183, "gemini")
    kv = build_function(
        "kv", find_padding(lambda text: build_body(padding, "Opened.", [build_function("kv", text)]), 13386, "gemini")
    )
    loaded = build_body(padding, [kv])
    for request in (build_body(padding), loaded, loaded, build_body(padding, "Opened.", [kv])):
        gemini_client.interactions.create(model=request["model"], input="Replaced.", store=False, extra_body=request)
    _, after, repeat, edited = sim.exchanges
    assert after.usage.cache_read == pytest.approx(9184, abs=1)
    assert after.prompt.tokens == pytest.approx(13503, rel=0.01)
    assert repeat.usage.input == pytest.approx(2049, abs=1)
    assert edited.usage.cache_read == 0
