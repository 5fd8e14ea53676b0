"""MCP servers as toolsets.

`server.py` has the public class. `connection.py` maintains its connection, through `sdk.py` and `http_client.py`.
`pagination.py`, `listing.py` and `results.py` convert the responses, and `failures.py` the errors. `config.py` creates
servers from other clients' config files.
"""
