"""LangGraph's side of `stores.py`, which runs this in an environment of its own.

The graph is a minimal agent: one node returns a tool call immediately, and another returns its result.
At each step it prints its CPU time, and waits for a line.
"""

import json
import time
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph

job = json.loads(input())
results = iter(job["results"])


def append_messages(messages, writes):
    return [*messages, *(message for write in writes for message in write)]


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(append_messages)]


def model(state):
    call = {"name": "tool_0", "args": job["arguments"], "id": f"call_{len(state['messages'])}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def tools(state):
    print(time.process_time(), flush=True)
    input()
    return {"messages": [ToolMessage(next(results), tool_call_id=state["messages"][-1].tool_calls[0]["id"])]}


def choose_next_node(state):
    return "tools" if state["messages"][-1].tool_calls else END


def run_graph(saver, **options):
    graph = StateGraph(DeltaState if job.get("delta") else MessagesState).add_node(model).add_node(tools)
    graph.add_edge(START, "model").add_conditional_edges("model", choose_next_node).add_edge("tools", "model")
    config = {"configurable": {"thread_id": "chat"}, "recursion_limit": 3 * len(job["results"])}
    graph.compile(checkpointer=saver).invoke({"messages": [HumanMessage("Go.")]}, config, **options)


if job["url"]:
    with PostgresSaver.from_conn_string(job["url"]) as saver:
        saver.setup()
        run_graph(saver, durability=job["durability"])
else:
    run_graph(None)
