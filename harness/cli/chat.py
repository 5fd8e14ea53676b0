"""`harness chat`: an interactive session with MCP tools."""

import contextlib
import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from harness import Call, HarnessError, MCPServer, Retry, RunResult, Session, TextDelta, ToolResult, ToolsChanged
from harness.cli.output import (
    BaseURLOption,
    ModelArgument,
    PlatformOption,
    escape_controls,
    escape_invisible,
    format_error,
)
from harness.model.usage import format_cost

MAX_RESULT_CHARACTERS = 200
HELP = "/tools  /offer NAME...  /retract NAME...  /cost  /explain  /compact  /quit   (NAME is a tool or a server)"


def chat(
    model: ModelArgument,
    mcp: Annotated[Path | None, typer.Option(help="A JSON configuration file of MCP servers.")] = None,
    system: Annotated[str | None, typer.Option(help="The system prompt.")] = None,
    strategy: Annotated[str, typer.Option(help="The tool-change strategy.")] = "auto",
    base_url: BaseURLOption = None,
    platform: PlatformOption = None,
) -> None:
    """Chat with a model that has MCP tools. Tools that are not marked read-only require approval."""
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (Importing it gives input() line editing.)

    servers = MCPServer.from_config(mcp, approval=True) if mcp else []
    console = ChatConsole()
    with Session(
        model, system=system, strategy=strategy, approve=console.request_approval, base_url=base_url, platform=platform
    ) as session:
        session.connect()
        for server in servers:
            try:
                session.offer(server)
            except HarnessError as error:
                console.print_line(f"warning: {error}")
        console.print_line(f"{session.model}, with {len(session.offered)} of {len(session.known)} tools on offer.")
        console.print_line(HELP)
        _run_repl(session, console)
        console.print_line(_format_session_cost(session))


class ChatConsole:
    """Prints a run's streamed events, and prompts for approvals."""

    def __init__(self) -> None:
        self._has_partial_line = False
        self._last_line = ""

    def print_line(self, text: str) -> None:
        """Print `text` on its own line, with control characters escaped."""
        self._end_line()
        self._last_line = text
        typer.echo(escape_controls(text))

    def print_event(self, event: object) -> None:
        """Print one streamed event. Other event types are ignored."""
        match event:
            case TextDelta(text=text):
                typer.echo(escape_controls(text), nl=False)
                self._has_partial_line = True
            case Call():
                self.print_line(_format_call(event))
            case ToolResult(status=status):
                one_line = " ".join(event.text.split())
                self.print_line(f"[{status}] {one_line[:MAX_RESULT_CHARACTERS]}")
            case ToolsChanged(offered=offered, retracted=retracted, strategy=strategy):
                self.print_line(f"[tools] {len(offered)} offered, {len(retracted)} retracted, by {strategy}")
            case Retry(reason=reason):
                self.print_line(f"[retrying] {reason}")
            case RunResult(stop="length"):
                self.print_line("[the answer was cut off]")
            case RunResult():
                self._end_line()

    def request_approval(self, call: Call) -> bool:
        """Prompt for approval of `call` directly below its line, and return whether the user approved."""
        line = _format_call(call)
        if self._has_partial_line or self._last_line != line:
            self.print_line(line)
        return input("  Run it? [y/N] ").strip().lower() in ("y", "yes")

    def _end_line(self) -> None:
        if self._has_partial_line:
            typer.echo()
            self._has_partial_line, self._last_line = False, ""


def _format_call(call: Call) -> str:
    """Format `call` without truncation, because this is the text that the user approves."""
    return escape_invisible(f"[call] {call.name} {json.dumps(call.arguments, ensure_ascii=False)}")


def _run_repl(session: Session, console: ChatConsole) -> None:
    while True:
        try:
            line = input("\n> ").strip()
            if line.lower() in ("/quit", "/exit"):
                return
            if line.startswith("/"):
                console.print_line(_run_command(session, line))
            elif line:
                for event in session.stream(line):
                    console.print_event(event)
        except EOFError:
            return
        except KeyboardInterrupt:
            console.print_line("\n[stopped; /quit or Ctrl-D leaves]")
        except HarnessError as error:
            console.print_line(format_error(error))


def _run_command(session: Session, line: str) -> str:
    """Execute the slash command in `line`, and return its output."""
    try:
        command, *names = shlex.split(line)
    except ValueError:
        return HELP
    match command.lower():
        case "/offer" if names:
            session.offer(names)
            return f"{len(session.offered)} tools on offer."
        case "/retract" if names:
            session.retract(names)
            return f"{len(session.offered)} tools on offer."
        case "/tools":
            return _format_tools(session)
        case "/cost":
            return _format_session_cost(session)
        case "/explain":
            return session.explain()
        case "/compact":
            session.compact()
            return "Compacted."
    return HELP


def _format_tools(session: Session) -> str:
    offered = set(session.offered)
    lines = []
    for name in sorted(session.known):
        state = "on" if name in offered else "off"
        lines.append(f"{state:3}  {escape_invisible(name)}")
    return "\n".join(lines) or "No tools."


def _format_session_cost(session: Session) -> str:
    text = format_cost(session.cost)
    if session.simulated:
        text += " (simulated)"
    text += f" for {len(session.requests)} requests"
    if (cached_ratio := session.usage.cached_share) is not None:
        text += f", {cached_ratio:.0%} of input from the cache"
    return text
