"""A lab on loopback. Each machine has a folder and a cache of its own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import tomllib

from rig.cache import cached, find_tool, require_linux_x86_64, run

ROOT = Path(__file__).resolve().parents[2]
MARK = "ORCHESTRA_TEST_LAB"
"""Every process of a lab inherits this variable, so that one which is left behind can be found."""


def wait_until(condition, what, seconds=90):
    ends = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < ends, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def journal(folder):
    file = Path(folder, "events.jsonl")
    return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]] if file.exists() else []


class Lab:
    def __init__(self, home, patience="20s"):
        self.home = Path(home)
        self.folder = self.home / "lab"
        self.processes = {}
        self._patience = patience

    def __enter__(self):
        self.start()
        settings = self.folder / "lab.toml"
        settings.write_text(settings.read_text("utf-8").replace('"20s"', f'"{self._patience}"'), "utf-8")
        return self

    def __exit__(self, *_error):
        for process in self.members():
            with contextlib.suppress(psutil.Error):
                process.kill()
        for process in self.processes.values():
            process.wait()

    @property
    def address(self):
        return tomllib.loads((self.folder / "lab.toml").read_text("utf-8"))["address"]

    def spawn(self, name, command, environment=None):
        home = self.home / name
        home.mkdir(parents=True, exist_ok=True)
        own = {MARK: str(home), "ORCHESTRA_CACHE_DIR": str(home / "cache"), "ORT_DISABLE_TELEMETRY": "1"}
        with (home / "said.txt").open("wb") as said:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)),
                cwd=home,
                env=os.environ | own | (environment or {}),
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
            )

    def said(self, name):
        return (self.home / name / "said.txt").read_text("utf-8")

    def hear(self, name, text, times=1):
        def heard():
            alive = self.processes[name].poll() is None
            assert alive or self.said(name).count(text) >= times, self.said(name)
            return self.said(name).count(text) >= times

        wait_until(heard, f"{name} to say {text!r}")

    def start(self):
        self.spawn("scheduler", [sys.executable, "-m", "orchestra", "lab", "start", self.folder])
        self.hear("scheduler", "On each machine")

    def join(self, name, *flags, python=sys.executable, environment=None, hidden=None, wait=True):
        """With `hidden`, that folder is empty to the machine, where the system lets a user arrange that."""
        command = [python, "-m", "orchestra", "lab", "join", self.folder, "--name", name, *flags]
        if hidden and can_hide():
            command = [*_UNSHARE, "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden, *command]
        self.spawn(name, command, environment)
        if wait:
            self.hear(name, "has joined")

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def stop(self, name):
        self.processes[name].send_signal(signal.SIGTERM)
        return self.processes[name].wait(30)

    def members(self):
        """Give every living process that the lab has started, however indirectly."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if Path(process.environ().get(MARK, "")).parent == self.home:
                    found.append(process)
        return found

    def working(self):
        """Give the processes of cases."""
        own = {process.pid for process in self.processes.values()}
        return [process for process in self.members() if process.pid not in own]

    def jobs(self, name):
        return sorted((self.home / name / "cache/lab/jobs").glob("*/run"))


_UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]


def can_hide():
    with contextlib.suppress(OSError):
        return not subprocess.run([*_UNSHARE, "true"], capture_output=True, check=False).returncode
    return False


def other_python() -> Path:
    """An interpreter of another version than this one, which runs this tree's Orchestra."""
    require_linux_x86_64()
    version = "3.12" if sys.version_info[:2] == (3, 13) else "3.13"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["lab"]]

    def install(folder):
        conda = find_tool("micromamba", "conda", purpose=f"fetch Python {version}")
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(conda, "create", "--yes", *channel, "--prefix", folder / "env", f"python={version}", "pip")
        run(folder / "env/bin/python", "-m", "pip", "install", "--no-compile", *requirements)

    base = cached(f"python-{version}", requirements, install) / "env/bin/python"

    def link(folder):
        run(base, "-m", "venv", "--system-site-packages", "--without-pip", folder)
        run(folder / "bin/python", "-m", "pip", "install", "--no-deps", "--editable", ROOT)

    return cached("python-lab", [str(base), str(ROOT), repr(project["entry-points"])], link) / "bin/python"
