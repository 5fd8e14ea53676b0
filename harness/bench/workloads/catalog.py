"""Reads tool definitions from an MCP server's saved `tools/list` response."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

from harness.model.content import JSON
from harness.model.files import load_file


class _CatalogTool(BaseModel):
    name: str
    description: str | None = None
    inputSchema: dict[str, Any]


class _CatalogFile(BaseModel):
    tools: Annotated[list[_CatalogTool], Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _unwrap_result(cls, data: Any) -> Any:
        """Accept a bare tool list, a `result` object or a complete JSON-RPC response."""
        if isinstance(data, list):
            return {"tools": data}
        if isinstance(data, dict):
            return data.get("result", data)
        return data


def read_catalog(path: Path) -> list[JSON]:
    """Return the `name`, `description` and `parameters` of each tool in the file at `path`."""
    return [
        {"name": tool.name, "description": tool.description or "", "parameters": tool.inputSchema}
        for tool in load_file(path, _CatalogFile).tools
    ]
