"""A local mock server for the Claude, GPT and Gemini APIs, with their request validation and prompt caches."""

from .cache import SimulatedUsage
from .models import cache_evidence, chars_per_token
from .prompt import Prompt, PromptBlock, first_difference
from .routes import read_prompt
from .script import Call, Fault, Reply, SimulatedClock
from .simulator import SimulatedExchange, Simulator

__all__ = [
    "Call",
    "Fault",
    "Prompt",
    "PromptBlock",
    "Reply",
    "SimulatedClock",
    "SimulatedExchange",
    "SimulatedUsage",
    "Simulator",
    "cache_evidence",
    "chars_per_token",
    "first_difference",
    "read_prompt",
]
