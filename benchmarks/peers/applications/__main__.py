"""The worker: plays the conversation of each job on standard input, and responds with one line of JSON."""

import asyncio
import importlib
import inspect
import json
import sys
import traceback
from types import SimpleNamespace

from clients.loopback import restrict_to_loopback

restrict_to_loopback()
responses, sys.stdout = sys.stdout, sys.stderr
application = importlib.import_module(f"applications.{sys.argv[1].replace('-', '_')}")
for line in sys.stdin:
    job, response = SimpleNamespace(**json.loads(line)), {}
    try:
        namespace = vars(application).copy()
        exec(job.documented_line, namespace)
        if inspect.iscoroutine(result := application.play_conversation(namespace["model"], job)):
            asyncio.run(result)
    except Exception as error:
        traceback.print_exc()
        response = {"error": " ".join(f"{type(error).__name__}: {error}".split())[:300]}
    print(json.dumps(response), file=responses, flush=True)
