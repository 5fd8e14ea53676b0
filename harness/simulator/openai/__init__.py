"""The simulated OpenAI APIs: Responses and Chat Completions."""

from ..handler import SimulatedApi
from .chat_parser import ChatRequestParser
from .chat_state import ChatParseState
from .chat_writer import ChatResponseWriter
from .responses_parser import ResponsesRequestParser
from .responses_state import ResponsesParseState
from .responses_writer import ResponsesResponseWriter

RESPONSES_API = SimulatedApi("openai", ResponsesParseState, ResponsesRequestParser, ResponsesResponseWriter)
CHAT_API = SimulatedApi("openai-chat", ChatParseState, ChatRequestParser, ChatResponseWriter)
