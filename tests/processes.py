"""Real servers for tests. Each listens on loopback, has its own data directory, and is terminated by PID."""

import glob
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import yaml

from parlour.operations.ports import LOOPBACK, find_free_port, is_port_listening, run_server_process

COMPOSE_PATH = Path(__file__).parents[1] / "docker" / "compose.yaml"
PARLOUR_COMMAND = (sys.executable, "-m", "parlour")


def wait_until(condition, timeout_seconds=60, poll_seconds=0.1):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition is still false after {timeout_seconds} s."
        time.sleep(poll_seconds)
    return result


def kill_process_tree(process):
    """Send SIGKILL to the `Popen` object `process` and its descendants, and wait for them to exit."""
    root = psutil.Process(process.pid)
    members = [root, *root.children(recursive=True)]
    for member in members:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
    psutil.wait_procs(members, 10)


class LocalSite:
    """`parlour up` with its own PARLOUR_HOME, minimal pacing delays and no demo matches."""

    def __init__(self, home, program=PARLOUR_COMMAND, **env):
        self.home, self.program, self.port = Path(home), program, find_free_port()
        self.url = self.other_url = f"http://127.0.0.1:{self.port}"
        overrides = {"PARLOUR_PACE": "0.01", "PARLOUR_SECRET_SECONDS": "1", "PARLOUR_DEMO": "0"}
        self.env = (
            os.environ | overrides | {"PARLOUR_HOME": str(home), "DJANGO_SETTINGS_MODULE": "parlour.settings"} | env
        )
        self.password = None

    @property
    def log(self):
        return (self.home / "up.log").read_text()

    def __enter__(self):
        self.home.mkdir(parents=True, exist_ok=True)
        with (self.home / "up.log").open("w") as log:
            command = [*self.program, "up", "--port", str(self.port)]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        with ExitStack() as on_failure:
            on_failure.push(self)  # `with` does not call `__exit__` if `__enter__` raises.
            wait_until(lambda: "Parlour is at" in self.log or self.process.poll() is not None, 120)
            assert self.process.poll() is None, self.log
            if match := re.search(r"password: (\S+)", self.log):
                self.password = match[1]
            on_failure.pop_all()
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            kill_process_tree(self.process)
            raise

    def run_web_process(self):
        """Return a context manager that runs only the web process, which starts in a fifth of the time."""
        return run_server_process([*self.program, "web", "--port", str(self.port)], self.port, env=self.env)

    def run_command(self, *args):
        """Run `parlour ARGS --json` on this site's data."""
        command = [*self.program, *map(str, args), "--json"]
        process = subprocess.run(command, env=self.env, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    def run_function(self, function, *args):
        """Call a module-level `function` in a process that uses this site's database. Return its JSON result."""
        script = f"from {function.__module__} import {function.__name__} as function; import json; "
        script += f"print(json.dumps(function(*{args!r})))"
        command = [*self.program, "shell", "--verbosity=0", "--command", script]
        process = subprocess.run(command, env=self.env, capture_output=True, text=True, cwd=Path(__file__).parents[1])
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    def log_in(self, page, name="admin", password=None):
        page.goto(f"{self.url}/login/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password or self.password)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(f"{self.url}/")


class ManagedProcess:
    """A subprocess that can be killed and restarted."""

    def __init__(self, command, is_ready=lambda: True, url="", stop=signal.SIGTERM, **options):
        self.command, self.is_ready, self.url, self.stop_signal = command, is_ready, url, stop
        self.options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options

    def start(self):
        self.process = subprocess.Popen(self.command, **self.options)
        with ExitStack() as on_failure:
            on_failure.push(self)
            wait_until(self.is_ready, 120)
            on_failure.pop_all()

    def kill(self):
        kill_process_tree(self.process)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.process.send_signal(self.stop_signal)
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.kill()


def create_redis_server():
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    port = find_free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    return ManagedProcess(command, lambda: is_port_listening(port), f"redis://127.0.0.1:{port}/0")


@contextmanager
def run_postgres_server():
    initdb = shutil.which("initdb") or next(iter(glob.glob("/usr/lib/postgresql/*/bin/initdb")), None)
    if not initdb:
        pytest.skip("Postgres is not installed")
    bin_directory, port = Path(initdb).resolve().parent, str(find_free_port())
    with tempfile.TemporaryDirectory() as directory:
        options = {"cwd": directory}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            shutil.chown(directory, "nobody")
            options["user"] = "nobody"
        setup = [initdb, "--no-sync", "-D", "data", "-U", "parlour", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run(setup, check=True, capture_output=True, **options)
        command = [bin_directory / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", directory, "-F"]
        probe = [bin_directory / "pg_isready", "-q", "-h", "127.0.0.1", "-p", port]
        url = f"postgres://parlour@127.0.0.1:{port}/postgres"
        with ManagedProcess(command, lambda: not subprocess.call(probe), url, signal.SIGINT, **options) as server:
            yield server


@contextmanager
def provide_postgres_url():
    """Start a Postgres server and yield its DATABASE_URL."""
    with run_postgres_server() as server:
        yield server.url


class ClusterSite(LocalSite):
    """The Compose services as subprocesses, on Postgres and Redis.

    Each has its own PARLOUR_HOME, as in a container. `other_url` is the URL of the second web process.
    """

    def __init__(self, home, **env):
        super().__init__(home, **env)
        self.web_addresses = [(LOOPBACK, self.port), (LOOPBACK, find_free_port())]
        self.other_url = f"http://{LOOPBACK}:{self.web_addresses[1][1]}"

    def __enter__(self):
        self.home.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            log = stack.enter_context((self.home / "up.log").open("a"))
            servers = {
                "postgres": stack.enter_context(run_postgres_server()),
                "redis": stack.enter_context(create_redis_server()),
            }
            self.programs = dict(servers)
            shared_env = {"PARLOUR_SECRET_KEY": secrets.token_hex(32), "PARLOUR_STORAGE": str(self.home / "storage")}
            self.env = (
                shared_env | self.env | {"DATABASE_URL": servers["postgres"].url, "REDIS_URL": servers["redis"].url}
            )
            for name, service in yaml.safe_load(COMPOSE_PATH.read_text())["services"].items():
                if service["image"] == "parlour" and service.get("profiles") != ["gpu"]:
                    for number in range(service.get("deploy", {}).get("replicas", 1)):
                        host, port = self.web_addresses[number]
                        command_line = service["command"].replace("0.0.0.0", host).replace("8000", str(port))
                        env = self.env | {"PARLOUR_HOME": str(self.home / f"{name}-{number}")}
                        program = ManagedProcess([sys.executable, "-m", *command_line.split()], env=env, stderr=log)
                        self.programs[f"{name}-{number}"] = stack.enter_context(program)
            wait_until(lambda: all(is_port_listening(port, host) for host, port in self.web_addresses), 120)
            self.password = secrets.token_hex(8)
            admin_command = [*self.program, "createsuperuser", "--noinput", "--username=admin"]
            env = self.env | {"DJANGO_SUPERUSER_PASSWORD": self.password}
            subprocess.run([*admin_command, "--email=admin@example.org"], env=env, check=True, capture_output=True)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self.stack.close()
