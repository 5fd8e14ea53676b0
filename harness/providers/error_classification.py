"""Maps a vendor's HTTP status, error code and message to one of the library's exception classes.

Two classes trigger destructive recovery: a session may compact its history after a `ContextWindowError`, and drops the
input after a `MediaError`. They therefore require a known error code or a full phrase, never a single keyword.
"""

import re

from harness.model.errors import (
    AuthenticationError,
    ContextWindowError,
    MediaError,
    ProviderError,
    RateLimitError,
    RequestError,
    UnavailableError,
)

CONTEXT_OVERFLOW_CODES = (
    "1261",  # Z.AI
    "context_length_exceeded",
    "exceed_context_size_error",
    "invalid_request_prompt_too_long",
    "request_too_large",
)
CONTEXT_OVERFLOW_PATTERNS = (
    r"prompt is too long",  # Claude
    r"input length and `?max_tokens`? exceed context limit",  # Claude
    r"input is too long for requested model",  # Bedrock
    r"input exceeds the context window",  # OpenAI
    r"maximum context length is \d+",  # OpenAI, OpenRouter, DeepSeek, vLLM
    r"exceeds (the )?model's maximum context length",  # SGLang, LiteLLM
    r"input token count( \(\d+\))? exceeds the maximum number of tokens",  # Gemini
    r"maximum prompt length is \d+",  # xAI
    r"reduce the length of the messages",  # Groq, Cerebras
    r"too large for model with \d+ maximum context length",  # Mistral
    r"exceeded model token limit",  # Kimi
    r"is longer than the model's context length",  # Together
    r"exceeds the available context size",  # llama.cpp
    r"is greater than the context length",  # LM Studio
    r"input length exceeds the context length",  # Ollama
    r"exceeded max context length",  # Ollama
    r"context window exceeds limit",  # MiniMax
    r"model's context length is only \d+",  # vLLM
    r"inputs` tokens \+ `max_new_tokens` must be",  # Together, TGI
    r"prompt (exceeds max length|too long)",  # Z.AI
    r"tokens in request more than max tokens allowed",  # Z.AI
    r"input tokens exceed the configured limit",  # OpenAI
    r"too many input tokens",  # Bedrock
    # Limits on the total bytes or media of a request. As with tokens, only a shorter history satisfies them.
    r"too much media: \d+",  # Claude
    r"max allowed size for many-image requests",  # Claude
    r"request contains \d+ images, exceeding the maximum",  # Gateways
    r"request payload size exceeds the limit",  # Gemini
)
QUOTA_CODES = (
    "credit_balance_exhausted",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "project_spend_limit_exceeded",
    "quota_exceeded",  # Gemini's daily quota
)
"""The codes of a 429 that persists until the account is funded or its quota resets."""

MEDIA_CODES = (
    "empty_image_file",
    "image_content_policy_violation",
    "image_file_too_large",
    "image_parse_error",
    "image_too_large",
    "image_too_small",
    "invalid_base64_image",
    "invalid_image",
    "invalid_image_format",
    "invalid_image_mode",
    "invalid_image_url",
    "unsupported_image_media_type",
)
MEDIA_PATTERNS = (
    r"could not process (image|pdf)",  # Claude
    r"content\.\d+\.(image|document|pdf)\.source[\w.]*:",  # Claude, with the path of the rejected block
    r"image exceeds \d+ mb maximum",  # Claude
    r"the pdf specified (was not valid|is password protected)",  # Claude
    r"a maximum of \d+ pdf pages",  # Claude
    r"you uploaded an unsupported image",  # OpenAI
    r"does not represent a valid image",  # OpenAI
    r"image_url is only supported by certain models",  # OpenAI
    r"unable to process input image",  # Gemini
    r"provided image is not valid",  # Gemini
    r"the document has no pages",  # Gemini
    r"no endpoints found that support image input",  # OpenRouter
    r"unknown variant `image_url`",  # DeepSeek
    r"is not a multimodal model",  # vLLM
    r"image input is not supported",  # llama.cpp
)

# A validation error can quote the request after this pattern. The quoted text must not affect the classification.
QUOTED_REQUEST_PATTERN = re.compile(r"""["']input["']:|input_value=""")


def status_error(
    status: int | None, message: str, code: str | None = None, *, retry_after: float | None = None
) -> ProviderError:
    """Build the exception for a failed request. The session retries rate limits and outages.

    Args:
        status: The HTTP status, or None if no response was received.
        message: The vendor's error message.
        code: The vendor's error code, if any.
        retry_after: The delay in seconds that the server requested before a retry, if any.

    Returns:
        An instance of the matching `ProviderError` subclass, for the caller to raise.
    """
    if status is None:
        return UnavailableError(message, code=code, retry_after=retry_after)
    error_class = _classify_error(status, message, code)
    error = error_class(f"HTTP {status}: {message}", status=status, code=code, retry_after=retry_after)
    if code in QUOTA_CODES and retry_after is None:
        error.retryable = False
    return error


def _classify_error(status: int, message: str, code: str | None) -> type[ProviderError]:
    if status in (401, 402, 403):
        return AuthenticationError
    if status == 429:
        return RateLimitError
    # Check these before the 5xx range, since local servers and gateways report both with HTTP 500.
    if code in CONTEXT_OVERFLOW_CODES or _matches_any_pattern(message, CONTEXT_OVERFLOW_PATTERNS):
        return ContextWindowError
    if code in MEDIA_CODES or _matches_any_pattern(message, MEDIA_PATTERNS):
        return MediaError
    if status == 413:  # Reverse proxies send HTTP 413 without an error code.
        return ContextWindowError
    if status >= 500 or status in (408, 409):
        return UnavailableError
    return RequestError


def _matches_any_pattern(message: str, patterns: tuple[str, ...]) -> bool:
    server_message = QUOTED_REQUEST_PATTERN.split(message, maxsplit=1)[0]
    return any(re.search(rf"\b{pattern}", server_message, re.IGNORECASE) for pattern in patterns)
