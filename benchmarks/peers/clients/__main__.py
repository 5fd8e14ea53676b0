"""The worker: answers each job on standard input with one line of JSON."""

import importlib
import json
import sys
from types import SimpleNamespace

from .loopback import restrict_to_loopback
from .playback import replay_conversations
from .timing import StepTimer

restrict_to_loopback()
answers, sys.stdout = sys.stdout, sys.stderr
client = importlib.import_module(f"clients.{sys.argv[1].replace('-', '_')}").Client
stopwatch = None
for line in sys.stdin:
    job = SimpleNamespace(**{"interface": "blocking", **json.loads(line)})
    try:
        if hasattr(job, "conversations"):
            answer = replay_conversations(client, job)
        else:
            if stopwatch is None or stopwatch.job.interface != job.interface:
                stopwatch = StepTimer(client, job)
            answer = stopwatch.measure_at_depth(job.depth)
    except Exception as error:
        answer = {"error": " ".join(f"{type(error).__name__}: {error}".split())[:300]}
    print(json.dumps(answer), file=answers, flush=True)
