"""The simulated Gemini APIs: Interactions and generateContent."""

from ..handler import SimulatedApi
from ..parser import ParseState
from .generate_content_parser import GenerateContentRequestParser
from .generate_content_writer import GenerateContentResponseWriter
from .interactions_parser import InteractionsRequestParser
from .interactions_state import InteractionsParseState
from .interactions_writer import InteractionsResponseWriter

INTERACTIONS_API = SimulatedApi("gemini", InteractionsParseState, InteractionsRequestParser, InteractionsResponseWriter)
GENERATE_CONTENT_API = SimulatedApi(
    "gemini-generate", ParseState, GenerateContentRequestParser, GenerateContentResponseWriter
)
