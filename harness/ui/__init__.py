"""Serves a session to a web front end, in AG-UI or the AI SDK's protocol. See `docs/guides/front-end.md`."""

from importlib.util import find_spec

if find_spec("ag_ui") is None:
    raise ImportError("harness.ui requires the ag-ui-protocol package: pip install 'tool-routing-harness[ui]'")

from harness.ui.ag_ui import export_ag_ui, stream_ag_ui
from harness.ui.ai_sdk import export_ai_sdk, stream_ai_sdk
from harness.ui.request import MAX_BODY_BYTES

__all__ = ["MAX_BODY_BYTES", "export_ag_ui", "export_ai_sdk", "stream_ag_ui", "stream_ai_sdk"]
