import signal

import pytest
from support import StubTools

from harness import Session

# A background job ignores Ctrl-C, and so would the tests that press it and the processes that they start.
signal.signal(signal.SIGINT, signal.default_int_handler)

LOG_DIRECTORY_VARIABLES = (
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "PI_CODING_AGENT_DIR",
    "PI_CODING_AGENT_SESSION_DIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
)


@pytest.fixture(autouse=True)
def _isolate_environment(no_vendor_keys, monkeypatch, tmp_path_factory):
    """Hide the user's keys, capabilities file, home directory and coding agents' logs."""
    for name in ("HARNESS_CAPABILITIES", *LOG_DIRECTORY_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    home_directory = tmp_path_factory.getbasetemp() / "home"
    home_directory.mkdir(exist_ok=True)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home_directory))


@pytest.fixture
def home_directory(_isolate_environment, monkeypatch, tmp_path):
    """An empty home directory for one test."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def sim(simulator):
    return simulator


@pytest.fixture
def create_session(sim):
    """A factory for sessions on the simulator and its clock. At teardown, fails if the simulator rejected a request."""
    sessions = []

    def create_tracked_session(model, kind=Session, **options):
        sessions.append(kind(model, **{**sim.connection, "clock": sim.clock, **options}))
        return sessions[-1]

    create_tracked_session.refusals_expected = False
    yield create_tracked_session
    for session in sessions:
        if isinstance(session, Session):
            session.close()
    assert create_tracked_session.refusals_expected or [x.error for x in sim.exchanges if x.refused] == []


@pytest.fixture
def stub_tools():
    return StubTools()
