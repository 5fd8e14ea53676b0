"""An MCP server without the SDK, so that it can send invalid messages: `plain_server.py TOOLS_AS_JSON`.

A call returns its `result` argument. Its other arguments trigger side effects, such as a delay or an exit.
"""

import json
import os
import sys
import time

INITIALIZE_RESULT = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "s", "version": "1"},
}


def send_message(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main(tools):
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        if request["method"] == "initialize":
            send_message(id=request["id"], result=INITIALIZE_RESULT)
        elif request["method"] == "tools/list":
            if tools is not None:
                send_message(id=request["id"], result={"tools": tools})
        elif request["method"] == "tools/call":
            arguments = request["params"]["arguments"]
            if "tools" in arguments:  # With None, tools/list gets no further response.
                tools = arguments["tools"]
                send_message(method="notifications/tools/list_changed")
            for _ in range(arguments.get("stderr_megabytes", 0)):
                sys.stderr.write("x" * 2**20)
            if "exit_message" in arguments:
                sys.exit("\n" + arguments["exit_message"])
            if "code_point" in arguments:
                arguments["result"] = {"content": chr(arguments["code_point"])}
            time.sleep(arguments.get("seconds", 0))
            process_info = {"pid": os.getpid(), "cwd": os.getcwd(), "args": sys.argv[2:], "env": dict(os.environ)}
            send_message(
                id=request["id"], result=arguments.get("result", {"content": [], "structuredContent": process_info})
            )
        else:
            send_message(id=request["id"], error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
