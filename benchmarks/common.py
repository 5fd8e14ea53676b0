"""Shared constants of the benchmark scripts. Importing this clears the vendors' environment variables."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = ROOT.parent / "shared" / "data"

for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_")):
        del os.environ[name]


def format_verdict(met):
    return "met" if met else "MISSED"
