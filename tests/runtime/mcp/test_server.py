"""MCP servers as the toolsets of a session."""

import shutil
import subprocess
import sys

import pytest
from mcp_support import find_free_port, is_listening, wait_until
from support import (
    CHAT,
    GPT,
    OPUS,
    ROOT,
    every_adapter,
    every_session_class,
    get_last_prompt,
    get_result_texts,
    get_rewrite_reasons,
    resolve_result,
)

from harness import MCPError, MCPServer, Session
from harness.testing import Call, Reply, assert_append_only

pytest.importorskip("mcp.server.subscriptions", reason="the test's server needs version 2 of the MCP SDK")
SERVER_COMMAND = [sys.executable, str(ROOT / "tests/mcp_server.py")]
ALL_TOOL_NAMES = {"grow", "shrink", "touch", "die", "limited", "fail", "files.read"}


@pytest.fixture(scope="module")
def reference_servers(tmp_path_factory):
    pytest.importorskip("mcp_server_git")
    pytest.importorskip("mcp_server_time")
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q", repository], check=True)
    (repository / "notes.txt").write_text("x")
    git = MCPServer("git", command=[sys.executable, "-m", "mcp_server_git"])
    with git, MCPServer("time", command=[sys.executable, "-m", "mcp_server_time"]) as clock:
        yield git, clock, repository


@pytest.fixture(scope="module")
def shared_server():
    with MCPServer("files", command=SERVER_COMMAND, env={"TOKEN": "token-0123456789", "PORT": 80}) as server:
        yield server


@pytest.fixture
def start_http_server():
    port = find_free_port()
    processes = []

    def start_server():
        processes.append(subprocess.Popen([*SERVER_COMMAND, str(port)]))
        wait_until(lambda: is_listening(port))
        return f"http://127.0.0.1:{port}/mcp"

    yield start_server
    for process in processes:
        process.kill()
        process.wait()


@every_adapter
@every_session_class
def test_the_reference_servers_work_on_every_adapter(create_session, sim, reference_servers, model, kind):
    git, clock, repository = reference_servers
    session = create_session(model, kind, tools=[git, clock], offered=[git])
    assert {"git_status", "git_commit"} <= session.offered
    assert "git_reset" in session.known - session.offered  # It is marked destructive.
    time_call = Call("get_current_time", {"timezone": "Asia/Tokyo"})
    sim.script(Reply(calls=[Call("git_status", {"repo_path": str(repository)}), time_call]), "One.", time_call, "Two.")
    resolve_result(session.run("One."))
    session.retract("git")
    session.offer("time.get_current_time")
    resolve_result(session.run("Two."))
    assert session.offered == {"get_current_time"}
    assert [
        expected in text
        for expected, text in zip(["notes.txt", "not available", "+09:00"], get_result_texts(sim), strict=True)
    ] == [True] * 3


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_list_change_is_sent_as_a_minimal_diff(create_session, sim, start_http_server, transport):
    server = (
        MCPServer("files", command=SERVER_COMMAND)
        if transport == "stdio"
        else MCPServer("files", url=start_http_server())
    )
    session = create_session(OPUS, tools=[server])
    assert session.offered == ALL_TOOL_NAMES
    assert list(server.set_aside) == ["broken"]
    sim.script(Call("touch"), Call("grow"), Call("shrink"), Call("files_read"), "Done.")
    session.run("Go.")
    changes = [(entry.newly_offered, entry.newly_retracted) for entry in session.requests[1:]]
    assert changes == [((), ()), (("new",), ()), ((), ("fail",)), ((), ())]
    assert "wipe" in session.known - session.offered
    assert get_result_texts(sim)[-1] == "ran files.read"
    assert_append_only(sim)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_crashed_servers_tools_are_restored_except_explicit_retractions(
    create_session, sim, start_http_server, transport
):
    server = (
        MCPServer("files", command=SERVER_COMMAND)
        if transport == "stdio"
        else MCPServer("files", url=start_http_server())
    )
    session = create_session(GPT, tools=[server])
    session.retract("fail")
    sim.script(Call("die"), "Oh.", Call("touch"), "Good.")
    session.run("One.")
    assert "effect is unknown" in get_result_texts(sim)[0]
    assert get_last_prompt(sim).callable == set()
    if transport == "http":
        start_http_server()
    wait_until(lambda: session.offered)
    session.run("Two.")
    assert session.offered == ALL_TOOL_NAMES - {"fail"}
    assert get_result_texts(sim)[-1] == "ran touch"
    assert get_rewrite_reasons(session) == []


def test_a_rate_limited_server_is_retracted_temporarily(create_session, sim, shared_server):
    session = create_session(OPUS, tools=[shared_server])
    sim.script(Call("fail"), Call("limited"))
    session.run("Go.")
    assert "No luck with [redacted]" in get_result_texts(sim)[0]
    assert session.offered == set()
    sim.clock.advance(30)
    assert session.offered == ALL_TOOL_NAMES


def test_an_http_429_retracts_the_server_for_its_retry_after(create_session, sim, start_http_server):
    session = create_session(OPUS, tools=[MCPServer("files", url=start_http_server())])
    sim.script(Call("limited"))
    session.run("Go.")
    assert session.offered == set()
    assert "unavailable for 90 s" in get_result_texts(sim)[0]
    sim.clock.advance(90)
    assert session.offered == ALL_TOOL_NAMES


def test_a_server_stops_with_its_session_even_if_sub_agents_remain(create_session):
    server = MCPServer("files", command=SERVER_COMMAND)
    with create_session(OPUS, tools=[server]) as session:
        child = session.child()
        session.fork().close()
        assert child.offered == ALL_TOOL_NAMES
    assert list(server.tools) == []
    assert child.offered == set()


def test_a_conflicting_name_gets_the_servers_prefix(create_session, sim, stub_tools, shared_server):
    session = create_session(CHAT, tools=[shared_server, stub_tools.touch])
    sim.script(Reply(calls=[Call("touch"), Call("files_touch")]))
    session.run("Go.")
    assert get_result_texts(sim) == ["touch done", "ran touch"]
    session.retract(shared_server)
    assert session.offered == {"touch"}


def test_resuming_while_a_server_is_down_keeps_the_prefix(create_session, sim, stub_tools, tmp_path):
    def create_server():
        return MCPServer("files", command=SERVER_COMMAND, env={"REFUSE_WHILE": str(tmp_path / "flag")})

    with create_session(OPUS, tools=[stub_tools.a, create_server()]) as first:
        first.run("One.")
    (tmp_path / "flag").touch()
    with Session.loads(
        first.dumps(), tools=[stub_tools.a, create_server()], clock=sim.clock, **sim.connection
    ) as second:
        second.run("Two.")
        assert get_last_prompt(sim).callable == {"a"}
        (tmp_path / "flag").unlink()
        wait_until(lambda: len(second.offered) > 1)
        second.run("Three.")
    assert len(get_last_prompt(sim).callable) == len(ALL_TOOL_NAMES) + 1
    assert_append_only(sim)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"command": ["no-such-program"]}, "'no-such-program' was not found"),
        ({"command": [sys.executable, "-c", "import sys; sys.exit('needs a token')"]}, "needs a token"),
        ({"command": [sys.executable, "-c", "input(); input(); input()"], "connect_timeout": 0.5}, "did not answer"),
    ],
)
def test_a_startup_failure_is_reported_with_its_cause(create_session, options, expected):
    with pytest.raises(MCPError, match=f"'shaky'.*{expected}"):
        create_session(OPUS, tools=[MCPServer("shaky", **options)])


def test_a_server_never_overrides_an_application_tool_of_the_same_name(create_session, sim, stub_tools, shared_server):
    session = create_session(CHAT, tools=[shared_server])
    session.offer(stub_tools.touch, shared_server.tools[0])
    sim.script(Reply(calls=[Call("touch"), Call("files_touch"), Call("limited", {"branch": "rate limit exceeded"})]))
    session.run("Go.")
    assert get_result_texts(sim)[:2] == ["touch done", "ran touch"]
    assert session.offered == {
        *ALL_TOOL_NAMES,
        "files.touch",
    }  # An error that echoes its arguments is not a rate limit.
