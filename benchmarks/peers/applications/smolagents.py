"""smolagents: one `ToolCallingAgent`, which keeps its memory between turns."""

from smolagents import LiteLLMModel, LogLevel, Tool, ToolCallingAgent

from . import build_functions

__all__ = ["LiteLLMModel", "play_conversation"]


def play_conversation(model, job) -> None:
    agent = ToolCallingAgent([], model, instructions=job.system, stream_outputs=True, verbosity_level=LogLevel.OFF)
    for turn in job.turns:
        tools = {each.__name__: _build_tool(job.tools[each.__name__], each) for each in build_functions(job, turn)}
        agent.tools = {**tools, "final_answer": agent.tools["final_answer"]}
        agent.run(turn["prompt"], reset=False)


def _build_tool(definition: dict, function) -> Tool:
    """Subclass `Tool`, because the `tool` decorator looks for the function's name in its source code."""

    class ScriptedTool(Tool):
        name = definition["name"]
        description = definition["description"]
        inputs = definition["parameters"]["properties"]
        output_type = "string"

        def forward(self, query: str, limit: int) -> str:
            return function(query, limit)

    return ScriptedTool()
