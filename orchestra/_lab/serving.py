"""`lab start` and `lab join`: the two processes that run until they are stopped."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
from distributed import Scheduler, SchedulerPlugin, Worker
from distributed.core import Status

from orchestra._base.findings import refusal
from orchestra._engine.signals import Interrupt
from orchestra._lab import access, dask_use, machine
from orchestra._lab.messages import OwnPaths

Say = Callable[[str], None]

_POLL_S = 0.5
_NO_PAGES = f"{access.LOOPBACK}:0"  # Dask always opens a web server. It gets no page, and is closed at once.


class _Doorbell(SchedulerPlugin):  # type: ignore[misc]
    def __init__(self, say: Say) -> None:
        self._say = say
        self._names: dict[str, str] = {}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._names[worker] = scheduler.workers[worker].name
        self._say(f"{self._names[worker]} joined")

    def remove_worker(self, scheduler: Scheduler, worker: str, **_details: Any) -> None:
        self._say(f"{self._names.pop(worker, worker)} left")


async def start(folder: Path, listen: str | None, say: Say, interrupt: Interrupt) -> None:
    dask_use.configure()
    host, port = access.host_and_port(listen or "")
    is_new = not (folder / access.SETTINGS).exists()
    if not is_new:
        earlier = access.host_and_port(access.read(folder).address)
        host, port = host if listen else earlier[0], port or earlier[1]
    port = _free_port(host, port)
    if is_new:
        access.create(folder, host, port)
    elif (host, port) != earlier:
        access.write_address(folder, host, port)
        say(f"The address has changed: copy {folder / access.SETTINGS} to each machine again.")
    lab = access.read(folder)
    scheduler = Scheduler(
        host=lab.address, security=lab.security, dashboard=False, dashboard_address=_NO_PAGES
    )
    scheduler.http_server.stop()
    scheduler.add_plugin(_Doorbell(say))
    async with scheduler:
        say(f"The lab is open at {lab.address}. Whoever has {folder} can run code on its machines.")
        say(f"On each machine, with a copy of that folder: orchestra lab join {folder.name} --name NAME")
        while not interrupt.signal and scheduler.status == Status.running:
            await anyio.sleep(_POLL_S)


def _free_port(host: str, port: int) -> int:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as server:
            return int(server.getsockname()[1])
    except OSError as error:
        message = f"cannot listen on {host}{f':{port}' if port else ''}: {error.strerror}"
        hint = (
            "--listen takes an address of this machine, and a port that is not in use. Is it running already?"
        )
        raise refusal("lab_address", message, hint=hint) from None


class _Member(Worker):  # type: ignore[misc]
    async def close(self, *arguments: Any, **options: Any) -> Any:
        """Leave a case that is running to run on, so that it outlives the scheduler."""
        return await super().close(*arguments, **(options | {"executor_wait": False}))


async def join(
    folder: Path, name: str, own: OwnPaths, listen: str | None, say: Say, interrupt: Interrupt
) -> None:
    dask_use.configure()
    lab = access.read(folder)
    host, port = access.host_and_port(listen) if listen else ("", 0)
    if listen:
        _free_port(host, port)
    with contextlib.suppress(OSError):  # Wrong credentials are refused before anything slow.
        await dask_use.knock(lab, _POLL_S)
    home = machine.home()
    home.own = own
    while not (offer := await asyncio.to_thread(home.offer, _POLL_S)):
        if interrupt.signal:
            return
    devices = ", ".join(offer.devices) or "no device"
    joined = waiting = False
    while not interrupt.signal:
        try:
            facing = await dask_use.knock(lab, 2 * _POLL_S)
            worker = await _Member(
                lab.address,
                name=name,
                host=host or facing,
                port=port,
                protocol="tls",
                security=lab.security,
                nthreads=1,
                memory_limit=0,
                death_timeout=5,
                dashboard_address=_NO_PAGES,
                local_directory=str(home.folder),
            )
        except (OSError, RuntimeError) as error:
            if "name taken" in str(error.__cause__) and not joined:
                hint = "Give another --name. One that lost its power keeps its name for up to a minute."
                raise refusal(
                    "name_taken", f'the lab has a machine named "{name}" already', hint=hint
                ) from None
            if not waiting:
                say(f"Waiting for the scheduler at {lab.address}")
            waiting = True
            await anyio.sleep(_POLL_S)
            continue
        worker.http_server.stop()
        joined, waiting = True, False
        say(f"{name} has joined the lab at {lab.address}, with {devices}")
        while not interrupt.signal and worker.status != Status.closed:
            await anyio.sleep(_POLL_S)
        await worker.close()
    await asyncio.to_thread(home.stop_work)
