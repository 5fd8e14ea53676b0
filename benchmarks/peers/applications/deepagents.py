"""deepagents: a graph's tools are fixed, so each turn has a new graph on the same checkpointed thread."""

from deepagents import create_deep_agent
from langchain.chat_models import init_chat_model
from langgraph.checkpoint.memory import InMemorySaver

from . import build_functions

__all__ = ["init_chat_model", "play_conversation"]


def play_conversation(model, job) -> None:
    checkpointer, config = InMemorySaver(), {"configurable": {"thread_id": "support"}}
    for turn in job.turns:
        agent = create_deep_agent(
            model, build_functions(job, turn), system_prompt=job.system, checkpointer=checkpointer
        )
        for _ in agent.stream({"messages": [("user", turn["prompt"])]}, config, stream_mode="messages"):
            pass
