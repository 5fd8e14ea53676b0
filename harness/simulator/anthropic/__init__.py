"""The simulated Anthropic Messages API."""

from ..handler import SimulatedApi
from .parser import MessagesRequestParser
from .state import MessagesParseState
from .writer import MessagesResponseWriter

MESSAGES_API = SimulatedApi("anthropic", MessagesParseState, MessagesRequestParser, MessagesResponseWriter)
