"""The vendors' own clients, as a user would make one to pass as `client=`."""

import anthropic
import openai
from google import genai
from support import GEMINI, OPUS

from harness import AsyncSession, Session


def create_sdk_client(model, url, *, kind=Session, key="dummy", retries=2):
    """With `key=None` the client takes its key from the environment."""
    if model == GEMINI:
        client = genai.Client(vertexai=False, api_key=key, http_options={"base_url": url})
        # Versions of this SDK differ on whether the option `attempts` counts the first one.
        client.interactions.sdk_configuration.retry_config.max_retries = retries
        return client
    sdk, name = (anthropic, "Anthropic") if model == OPUS else (openai, "OpenAI")
    client_class = getattr(sdk, f"Async{name}" if kind is AsyncSession else name)
    return client_class(base_url=url, api_key=key, max_retries=retries)
