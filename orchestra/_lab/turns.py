"""One client's turn on a machine, and the process that runs its job."""

from __future__ import annotations

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask
import filelock

from orchestra._lab.messages import OUTPUT, Stage
from orchestra._system import system

_LOOK_S = 1.0
_LOCK_POLL_S = 0.25
_STOP_S = 3.0


def users_environment() -> dict[str, str]:
    """Give this process's environment without what `dask worker` adds, which would change the figures.

    It sets the allocator's trim threshold, and one thread for OpenMP and MKL.
    """
    added = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    if multiprocessing.parent_process() is None:
        return dict(os.environ)  # No nanny started this worker, so the values are the user's.
    return {key: value for key, value in os.environ.items() if key not in added or str(added[key]) != value}


def start_runner(folder: Path, action: str, files: Path) -> subprocess.Popen[bytes]:
    """It stops when its input closes, and so when this process dies, however that happens."""
    with (folder / OUTPUT).open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "orchestra._lab.runner", action, str(folder), str(files)],
            cwd=folder,
            env=users_environment(),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            **system.child_options,
        )


class Turn:
    """It ends when its client says so or falls silent, but never while its job runs."""

    def __init__(self, patience_s: float) -> None:
        self.stage: Stage = "waiting"
        self.job = ""
        self.title = ""
        self._patience_s = patience_s
        self._heard_at = time.monotonic()
        self._released = self._lasting = False
        self._process: subprocess.Popen[bytes] | None = None
        self._changed = threading.Condition()

    def serve(self, lock: filelock.BaseFileLock) -> None:
        """Wait for the machine, and hold it. Dask alone would forget a job when the scheduler died."""
        while not self._abandoned:
            try:
                held = lock.acquire(_LOOK_S, _LOCK_POLL_S)
            except filelock.Timeout:
                continue
            with held, self._changed:
                self._enter("ready")
                while self.stage == "running" or not self._abandoned:
                    if self._abandoned and not self._lasting:
                        self.stop()
                    self._changed.wait(_LOOK_S)
                break
        self._enter("absent")

    @property
    def _abandoned(self) -> bool:
        return self._released or time.monotonic() - self._heard_at > self._patience_s

    def heard(self) -> None:
        self._heard_at = time.monotonic()

    def wait_while(self, stage: Stage, most_s: float) -> Stage:
        with self._changed:
            self._changed.wait_for(lambda: self.stage != stage, most_s)
            return self.stage

    def start(self, folder: Path, action: str, files: Path, title: str, *, lasting: bool) -> None:
        with self._changed:
            if self.stage == "ready":
                self._process = process = start_runner(folder, action, files)
                self.job, self.title, self._lasting = folder.name, title, lasting
                self._enter("running")
                threading.Thread(target=self._see_out, args=[process], daemon=True).start()

    def _see_out(self, process: subprocess.Popen[bytes]) -> None:
        process.wait()
        self._enter("over")
        self.stop()

    def stop(self) -> None:
        if (process := self._process) and process.stdin and not process.stdin.closed:
            process.stdin.close()
            if process.poll() is None:
                last_resort = threading.Timer(_STOP_S, process.kill)
                last_resort.daemon = True
                last_resort.start()

    def release(self) -> None:
        with self._changed:
            self._released = True
            self._changed.notify_all()

    def _enter(self, stage: Stage) -> None:
        with self._changed:
            self.stage = stage
            self._changed.notify_all()
