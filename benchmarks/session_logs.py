"""Generates a home directory of Claude Code and Codex logs, for `audit.py`.

The rows have the fields that Claude Code 2.1 and Codex 0.114 write, including the copies of each message and result.
Their text is cut from this project's source and docs. The sizes are log-normal, with about 8 kB for each response;
published sample sessions have 7 to 10 kB.
"""

import json
import random
import uuid
from datetime import UTC, datetime
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
START_TIME = datetime(2026, 6, 1, tzinfo=UTC).timestamp()
CLAUDE_CODE_RATIO = 0.7
MAX_PROMPT_TOKENS = 160_000
CACHE_TTL_SECONDS = 300


class SessionGenerator:
    """A seeded source of text, ids, times and usage."""

    def __init__(self):
        self.random = random.Random(0)
        self.response_count = 0
        paths = [*sorted(PROJECT_DIRECTORY.glob("harness/**/*.py")), *sorted(PROJECT_DIRECTORY.glob("docs/**/*.md"))]
        self._corpus = "".join(path.read_text() for path in paths)
        self._time = START_TIME

    def create_text(self, median_length):
        length = min(round(median_length * self.random.lognormvariate(0, 1.1)) + 1, 40_000)
        start = self.random.randrange(len(self._corpus) - length)
        return self._corpus[start : start + length]

    def create_id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def create_signature(self):
        return self.random.randbytes(self.random.randrange(200, 700)).hex()

    def create_timestamp(self):
        self._time += self.random.expovariate(1)
        return datetime.fromtimestamp(self._time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def generate_steps(self):
        """Yield for each response: a user message or None, a result, three token counts and a compaction flag."""
        prompt_tokens, new_tokens = 0, 20_000
        for index in range(round(60 * self.random.lognormvariate(0, 1)) + 1):
            message = self.create_text(150) if index == 0 or self.random.random() < 0.1 else None
            idle_seconds = self.random.expovariate(1 / 200) if message else 0
            self._time += idle_seconds
            if is_compacted := prompt_tokens > MAX_PROMPT_TOKENS:
                prompt_tokens, new_tokens = 0, 25_000
            cached_tokens = prompt_tokens if idle_seconds < CACHE_TTL_SECONDS else 0
            prompt_tokens += new_tokens
            result, output_tokens = self.create_text(1200), self.random.randrange(50, 900)
            self.response_count += 1
            yield message, result, cached_tokens, prompt_tokens - cached_tokens, output_tokens, is_compacted
            new_tokens = output_tokens + len(result) // 3


def generate_claude_code_rows(generator, session_id):
    parent_id = None

    def build_row(row_type, **fields):
        nonlocal parent_id
        row = {"parentUuid": parent_id, "isSidechain": False, "type": row_type, **fields, "uuid": generator.create_id()}
        parent_id = row["uuid"]
        context = {"userType": "external", "entrypoint": "cli", "cwd": "/project", "sessionId": session_id}
        return {**row, "timestamp": generator.create_timestamp(), **context, "version": "2.1.157", "gitBranch": "main"}

    yield {"type": "permission-mode", "permissionMode": "default", "sessionId": session_id}
    for message, result, cached_tokens, new_tokens, output_tokens, is_compacted in generator.generate_steps():
        if is_compacted:
            yield build_row("system", subtype="compact_boundary", content="Conversation compacted")
        if message:
            snapshot = {"messageId": parent_id, "trackedFileBackups": {}, "timestamp": generator.create_timestamp()}
            yield {"type": "file-history-snapshot", "messageId": parent_id, "snapshot": snapshot}
            yield build_row("user", message={"role": "user", "content": message})
            yield {"type": "last-prompt", "lastPrompt": message[:200], "leafUuid": parent_id, "sessionId": session_id}
        usage = {
            "input_tokens": 2,
            "cache_creation_input_tokens": new_tokens,
            "cache_read_input_tokens": cached_tokens,
            "output_tokens": output_tokens,
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": new_tokens},
            "inference_geo": "not_available",
            "iterations": [],
            "speed": "standard",
        }
        suffix = generator.create_id().replace("-", "")[:24]
        response = {"model": "claude-opus-4-8", "id": f"msg_{suffix}", "type": "message", "role": "assistant"}
        blocks = [
            {"type": "thinking", "thinking": "", "signature": generator.create_signature()},
            {"type": "text", "text": generator.create_text(150)},
            {
                "type": "tool_use",
                "id": f"toolu_{suffix}",
                "name": "Bash",
                "input": {"command": generator.create_text(200)},
            },
        ]
        for block in blocks[generator.random.choice((0, 0, 1, 2)) :]:
            content = {"content": [block], "stop_reason": "tool_use", "stop_sequence": None, "usage": usage}
            yield build_row("assistant", message=response | content, requestId=f"req_{suffix}")
        block = {"tool_use_id": f"toolu_{suffix}", "type": "tool_result", "content": result, "is_error": False}
        details = {"stdout": result, "stderr": "", "interrupted": False, "isImage": False}
        yield build_row("user", message={"role": "user", "content": [block]}, toolUseResult=details)


def generate_codex_rows(generator, session_id):
    def build_row(row_type, **payload):
        return {"timestamp": generator.create_timestamp(), "type": row_type, "payload": payload}

    def build_message(role, part_type, text):
        return build_row("response_item", type="message", role=role, content=[{"type": part_type, "text": text}])

    instructions = {"text": generator.create_text(10_000)}
    header = {
        "id": session_id,
        "cwd": "/project",
        "cli_version": "0.114.0",
        "source": "cli",
        "model_provider": "openai",
    }
    yield build_row("session_meta", **header, base_instructions=instructions)
    totals = {}
    for message, result, cached_tokens, new_tokens, output_tokens, is_compacted in generator.generate_steps():
        if is_compacted:
            yield build_row("compacted", message=generator.create_text(4000))
        if message:
            turn_id = generator.create_id()
            yield build_row("event_msg", type="task_started", turn_id=turn_id, model_context_window=258_400)
            settings = {"cwd": "/project", "model": "gpt-5.4", "effort": "high", "approval_policy": "on-request"}
            yield build_row("turn_context", turn_id=turn_id, **settings, user_instructions=generator.create_text(3000))
            yield build_message("user", "input_text", message)
            yield build_row("event_msg", type="user_message", message=message, images=[])
        text, call_id = generator.create_text(150), f"call_{generator.create_id()[:24]}"
        yield build_row("response_item", type="reasoning", summary=[], encrypted_content=generator.create_signature())
        yield build_row("event_msg", type="agent_message", message=text, phase="commentary")
        yield build_message("assistant", "output_text", text)
        arguments = json.dumps({"cmd": generator.create_text(200), "workdir": "/project"})
        yield build_row(
            "response_item", type="function_call", name="exec_command", arguments=arguments, call_id=call_id
        )
        usage = {
            "input_tokens": cached_tokens + new_tokens,
            "cached_input_tokens": cached_tokens,
            "output_tokens": output_tokens,
            "reasoning_output_tokens": output_tokens // 3,
            "total_tokens": cached_tokens + new_tokens + output_tokens,
        }
        totals = {name: totals.get(name, 0) + count for name, count in usage.items()}
        info = {"total_token_usage": totals, "last_token_usage": usage, "model_context_window": 258_400}
        yield build_row("event_msg", type="token_count", info=info, rate_limits=None)
        yield build_row("response_item", type="function_call_output", call_id=call_id, output=result)


def write_session_logs(home_directory, size):
    """Write at least `size` bytes of logs below `home_directory`, and return the number of responses."""
    generator = SessionGenerator()
    while size > 0:
        session_id = generator.create_id()
        if generator.random.random() < CLAUDE_CODE_RATIO:
            path = home_directory / ".claude/projects/-project" / f"{session_id}.jsonl"
            rows = generate_claude_code_rows(generator, session_id)
        else:
            path = home_directory / ".codex/sessions/2026/06/01" / f"rollout-2026-06-01T00-00-00-{session_id}.jsonl"
            rows = generate_codex_rows(generator, session_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
        size -= path.write_bytes("".join(lines).encode())
    return generator.response_count
