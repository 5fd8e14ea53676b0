"""The agent loop and its model requests, with retries, fallbacks, compaction and keep-alives."""
