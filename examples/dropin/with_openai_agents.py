"""An OpenAI Agents agent whose tools change, using the drop-in's HTTP client."""

from agents import Agent, Runner, function_tool, set_default_openai_client
from openai import AsyncOpenAI

from harness.dropin import async_http_client

read_results = []


@function_tool
def read_file() -> str:
    """Read the file."""
    read_results.append("A draft.")
    return read_results[-1]


@function_tool(is_enabled=lambda context, agent: len(read_results) >= 2)
def edit_file() -> str:
    """Edit the file."""
    return "Edited."


# platform="direct" is needed only where OPENAI_BASE_URL names a gateway that forwards requests unchanged.
set_default_openai_client(AsyncOpenAI(http_client=async_http_client(platform="direct")))
agent = Agent("editor", instructions="You edit files with care.", model="gpt-6.2-sol", tools=[read_file, edit_file])
print(Runner.run_sync(agent, "Tidy the file.").final_output)
