"""A journalled session is resumed, moved to another vendor and compacted, with the same tools on offer throughout."""

import asyncio
import tempfile
from pathlib import Path

from harness import AsyncSession, Session, Tool
from harness.testing import Simulator

tools = [Tool("read", handler=lambda: "..."), Tool("write", handler=lambda: "Written.")]


async def resume_session(journal: Path, connection: dict) -> None:
    async with AsyncSession.resume(journal, tools=tools, **connection) as session:
        session.switch("gemini-4-hydrogen", **connection)
        await session.compact()
        print(await session.run("Where were we?"), session.model, sorted(session.offered))


with Simulator() as sim, tempfile.TemporaryDirectory() as folder:
    sim.script("Noted.", "The user is planning a trip.", "Planning your trip.")
    with Session("claude-opus-5", tools=tools, journal=Path(folder) / "trip.jsonl", **sim.connection) as session:
        session.run("I am planning a trip.")
        session.retract("write")
    asyncio.run(resume_session(Path(folder) / "trip.jsonl", sim.connection))

# Prints:
# Planning your trip. gemini-4-hydrogen ['read']
