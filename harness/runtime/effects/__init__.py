"""I/O described as data, and the drivers that perform it in blocking or asyncio code."""
