"""A pydantic-ai agent whose tools change, using the drop-in's HTTP client."""

from pydantic_ai import Agent
from pydantic_ai.capabilities import PrepareTools
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from harness.dropin import async_http_client


def read_file() -> str:
    """Read the file."""
    return "A draft."


def edit_file() -> str:
    """Edit the file."""
    return "Edited."


async def read_twice_before_editing(context, tools):
    return tools if context.run_step > 2 else tools[:1]


# platform="direct" is needed only where ANTHROPIC_BASE_URL names a gateway that forwards requests unchanged.
provider = AnthropicProvider(http_client=async_http_client(platform="direct"))
model = AnthropicModel("claude-opus-5", provider=provider)
agent = Agent(model, tools=[read_file, edit_file], capabilities=[PrepareTools(read_twice_before_editing)])
print(agent.run_sync("Tidy the file.").output)
