"""Real PostgreSQL, PgBouncer and Temporal servers on loopback, from the programs on the PATH."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest
import uvicorn

PASSWORD = "a-secret-password"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, description, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"Gave up waiting until {description}."
        time.sleep(0.02)


def find_executable(name, package):
    return shutil.which(name) or report_missing_dependency(f"{name} is not on the PATH. Install {package}.")


def report_missing_dependency(message):
    """Skip the test, or fail it under CI=true."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)


@contextlib.contextmanager
def run_asgi_app(app):
    """Serve `app` in a thread, and yield its URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class PostgresServer:
    """It waits for the disk only with `fsync`. Killing a client or the server loses nothing either way."""

    def __init__(self, fsync=False):
        self.fsync = fsync
        self.psycopg = pytest.importorskip("psycopg")
        self.bin_directory = Path(find_executable("initdb", "conda-forge's postgresql")).resolve().parent
        self.directory = Path(tempfile.mkdtemp(prefix="harness-postgres-"))
        self.port = find_free_port()
        self.schema_numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self.process_options = {"cwd": self.directory, "user": "nobody" if os.geteuid() == 0 else None}

    def __enter__(self):
        (self.directory / "password").write_text(PASSWORD)
        if user := self.process_options["user"]:
            shutil.chown(self.directory, user)
        options = ["--username=tester", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        initdb = [self.bin_directory / "initdb", "--no-locale", *options, "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self.process_options)
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.directory)

    def start(self):
        command = [self.bin_directory / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command += ["-c", f"fsync={self.fsync}"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.process_options)
        wait_until(self.is_ready, "PostgreSQL is ready")

    def stop(self, signal_number=signal.SIGINT):
        self.process.send_signal(signal_number)
        self.process.wait()

    def is_ready(self):
        assert self.process.poll() is None, "PostgreSQL stopped as it started."
        with contextlib.suppress(self.psycopg.OperationalError):
            return self.execute_sql("SELECT 1")
        return False

    def get_url(self):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def create_schema(self):
        """The URL of a place with no tables."""
        name = f"test{next(self.schema_numbers)}"
        self.execute_sql(f"CREATE SCHEMA {name}")
        return f"{self.get_url()}?options=-csearch_path%3D{name}"

    def execute_sql(self, statement, url=None):
        with self.psycopg.connect(url or self.get_url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


class PgBouncerServer:
    """PgBouncer in transaction mode, with fewer server connections than a store has client connections."""

    def __init__(self, postgres):
        self.postgres = postgres
        self.executable = find_executable("pgbouncer", "Debian's pgbouncer, which is in /usr/sbin")
        self.port = find_free_port()

    def __enter__(self):
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users.txt",
            "pool_mode": "transaction",
            "default_pool_size": 3,
            "server_round_robin": 1,  # Consecutive transactions of one client reach different server sessions.
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.postgres.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.postgres.directory / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.postgres.directory / "users.txt").write_text(f'"tester" "{PASSWORD}"\n')
        self.process = subprocess.Popen([self.executable, "-q", "pgbouncer.ini"], **self.postgres.process_options)
        wait_until(self.is_ready, "PgBouncer is ready")
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def is_ready(self):
        assert self.process.poll() is None, "PgBouncer exited during startup."
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def create_database(self):
        """Return the URL of an empty database. PgBouncer rejects the `options` parameter that selects a schema."""
        name = f"test{next(self.postgres.schema_numbers)}"
        self.postgres.execute_sql(f"CREATE DATABASE {name}")
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{name}"


@contextlib.contextmanager
def run_temporal_server(max_history_length=4000, max_in_flight_updates=10):
    """Yields the address. Workflows are told to continue as new once they have `max_history_length` events."""
    port = find_free_port()
    executable = find_executable("temporal", "conda-forge's temporalio-cli")
    command = [executable, "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
    command += ["--port", str(port), "--disable-config-file", "--disable-config-env"]
    command += ["--dynamic-config-value", f"limit.historyCount.suggestContinueAsNew={max_history_length}"]
    command += ["--dynamic-config-value", f"history.maxInFlightUpdates={max_in_flight_updates}"]
    with tempfile.TemporaryDirectory() as directory:
        log = Path(directory, "log")
        with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:

            def is_ready():
                assert process.poll() is None, log.read_text()
                return f":{port}" in log.read_text()

            try:
                wait_until(is_ready, "Temporal is ready")
                yield f"127.0.0.1:{port}"
            finally:
                process.kill()


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def pgbouncer(postgres):
    """One for each test, since it keeps its server connections open."""
    with PgBouncerServer(postgres) as server:
        yield server
