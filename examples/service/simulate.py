"""Runs the service without a key: the simulator replaces the model, and picks a tool by keyword.

python examples/service/simulate.py [PORT]
"""

import os
import re
import sys
import tempfile

import uvicorn

from harness.simulator import Call, Prompt, Reply, Simulator

HELP = "I am a simulated model. Try: track order 7, refund order 7, highlight order 8, open settings, dark theme."
COMMANDS = {
    "track_parcel": r"track\D*(?P<order>\d+)",
    "refund": r"refund\D*(?P<order>\d+)",
    "highlight_order": r"highlight\D*(?P<order>\d+)",
    "open_page": r"open.*(?P<page>orders|settings)",
    "set_theme": r"(?P<theme>light|dark)",
}


def choose_reply(prompt: Prompt) -> Reply | str:
    last_block = next(block for block in reversed(prompt.blocks) if block.kind in ("user", "result"))
    if last_block.kind == "result":
        return "That was not done." if last_block.is_error else last_block.text
    for name, pattern in COMMANDS.items():
        if match := re.search(pattern, last_block.text.lower()):
            if name not in prompt.callable:
                return f"I do not have the tool {name} for this user and page."
            arguments = {key: int(value) if key == "order" else value for key, value in match.groupdict().items()}
            return Reply("One moment.", [Call(name, arguments)])
    return HELP


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    with Simulator(respond=choose_reply) as simulator, tempfile.TemporaryDirectory() as directory:
        os.environ.update(STORE_URL=f"sqlite:///{directory}/chats.db", SERVICE_TOKENS='{"ada": "ada", "bob": "bob"}')
        import app

        app.agent.update(simulator.connection)
        print(f"Open http://127.0.0.1:{port}/ and sign in with the token ada, or with bob, who cannot refund.")
        uvicorn.run(app.app, port=port, log_level="warning")
