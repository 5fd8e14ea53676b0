"""Builds Claude Code transcripts, as the example of a log that has usage and no request bodies."""

import json
from datetime import UTC, datetime

START = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()


class Transcript:
    """A session whose prompt grows by 2,000 tokens at each response."""

    def __init__(self, session_id="session-1", start=START, size=20_000, model="claude-opus-5", is_long_ttl=False):
        self.session_id, self.time, self.model, self.is_long_ttl = session_id, start, model, is_long_ttl
        self.size, self.cached, self.entries = size, 0, []

    def add_entry(self, **fields):
        self.entries.append(
            {
                "sessionId": self.session_id,
                "uuid": f"{self.session_id}-{len(self.entries)}",
                "parentUuid": self.entries[-1]["uuid"] if self.entries else None,
                "timestamp": datetime.fromtimestamp(self.time, UTC).isoformat(),
                "version": "2.1.260",
                "isSidechain": False,
                "cwd": "/srv/shop",
                **fields,
            }
        )

    def add_responses(self, count=1, pause=10, is_miss=False):
        for _ in range(count):
            self.time += pause
            self.size += 2000
            read = 0 if is_miss else self.cached
            written, self.cached = self.size - read, self.size
            long_writes = written if self.is_long_ttl else 0
            usage = {
                "input_tokens": 0,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": written - long_writes,
                    "ephemeral_1h_input_tokens": long_writes,
                },
                "output_tokens": 200,
            }
            self.add_entry(type="user", message={"role": "user", "content": "A private question."})
            name = f"{self.session_id}-{len(self.entries)}"
            content = [{"type": "text", "text": "A private answer."}]
            message = {"id": f"msg_{name}", "role": "assistant", "model": self.model, "content": content}
            self.add_entry(type="assistant", requestId=f"req_{name}", message=message | {"usage": usage})
        return self

    def compact_history(self, size):
        self.add_entry(type="system", subtype="compact_boundary")
        self.size, self.cached = size, 0
        return self

    def write_file(self, directory, name="session.jsonl"):
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / name
        path.write_text("".join(f"{json.dumps(entry)}\n" for entry in self.entries))
        return path
