"""A client's way to a lab: its machines, and calls that outlast a short loss of the scheduler."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import anyio
from distributed import Client

from orchestra._base.findings import FindingsError, refusal
from orchestra._base.units import format_duration
from orchestra._engine.tasks import together
from orchestra._lab import access, dask_use, machine
from orchestra._lab.messages import Offer

T = TypeVar("T")

_CONNECT_S = 4.0
_RETRY_S = 0.5
_FIRST_LOOK_S = 0.02
_MOST_SURVEY_S = 120.0


class LostError(Exception):
    """A machine, or the scheduler in front of it, has stayed silent for the lab's patience."""

    def __init__(self, message: str, *, scheduler: bool = False) -> None:
        super().__init__(message)
        self.scheduler = scheduler


async def _apart(work: Awaitable[T]) -> T:
    """Dask expects asyncio's way of cancelling, which unlike anyio's strikes only once."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()


class Machine:
    offer: Offer

    def __init__(self, lab: Lab, name: str, address: str) -> None:
        self.name = name
        self.unfit = ""
        """Why it cannot serve."""
        self._lab = lab
        self._address: str | None = address

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function of `machine.py` there. The machine may come back at another address."""
        answer: T | machine.Raised = await self._persist(function, *arguments)
        if not isinstance(answer, machine.Raised):
            return answer
        if isinstance(answer.error, FindingsError):
            raise answer.error
        raise refusal("machine_error", f"on {self.name}: {type(answer.error).__name__}: {answer.error}")

    async def _persist(self, *call: Any) -> Any:
        lab, scheduler_answers = self._lab, True
        with anyio.move_on_after(lab.patience_s + machine.WAIT_S):
            while True:
                with contextlib.suppress(OSError):
                    if address := self._address:
                        return (await _apart(lab.client.run(machine.answer, *call, workers=[address])))[
                            address
                        ]
                await anyio.sleep(_RETRY_S)
                scheduler_answers = scheduler_answers and lab.client.status == "running"
                with contextlib.suppress(OSError):
                    self._address, scheduler_answers = (await lab.roster()).get(self.name), True
        silent = "the machine " + self.name if scheduler_answers else f"the scheduler at {lab.access.address}"
        message = f"{silent} died, or was cut off: it did not answer for {format_duration(lab.patience_s)}"
        raise LostError(message, scheduler=not scheduler_answers)

    async def greet(self) -> None:
        """Learn what it offers, or why it is unfit."""
        ours = machine.version()
        try:
            if (theirs := await self.call(machine.version)) != ours:
                self.unfit = f"it has Orchestra {theirs}, and this is {ours}"
                return
            with anyio.fail_after(_MOST_SURVEY_S):
                while not (offer := await self.call(machine.offer)):
                    pass
            self.offer = offer
        except (ImportError, AttributeError) as error:
            self.unfit = f"it has no Orchestra that can serve a lab, and this is {ours} ({error})"
        except TimeoutError:
            self.unfit = "it has not yet been free to try its providers"
        except (LostError, FindingsError) as error:
            self.unfit = str(error)

    @contextlib.asynccontextmanager
    async def turn(
        self, wanted: Callable[[], bool], waiting: Callable[[], None]
    ) -> AsyncIterator[str | None]:
        """Queue for the machine, and give the ticket once it is ours, or None once it is not `wanted`.

        The task is pinned, and is only the turn. Dask would run a case again, unseen, if its machine died.
        """
        ticket, task, sent_to, pause_s, lost = uuid.uuid4().hex, None, None, _FIRST_LOOK_S, False
        try:
            while wanted():
                if task and task.status == "error":
                    message = f"{self.name} cannot take a turn: {await _apart(task.exception())!r}"
                    raise refusal("machine_error", message, hint="The scheduler needs Orchestra too.")
                stale = task is None or task.done() or sent_to != self._address
                if stale and self._address and self._lab.client.status == "running":
                    task, sent_to = self._submit(ticket), self._address
                await anyio.sleep(pause_s)
                if await self.call(machine.stage, ticket) == "ready":
                    break
                if (pause_s := min(2 * pause_s, machine.WAIT_S)) == machine.WAIT_S:
                    waiting()
            yield ticket if wanted() else None
        except LostError:
            lost = True
            raise
        finally:
            task = None  # Dask drops a task that nobody holds.
            with anyio.move_on_after(0 if lost else 1, shield=True), contextlib.suppress(LostError):
                await self.call(machine.release, ticket)

    def _submit(self, ticket: str) -> Any:
        lease_s = self._lab.patience_s + 3 * machine.WAIT_S  # The client must give up first.
        return self._lab.client.submit(
            machine.take_turn, ticket, lease_s, workers=[self._address], pure=False
        )


class Lab:
    def __init__(self, found: access.Access, client: Client) -> None:
        self.access = found
        self.client = client
        self.patience_s = found.patience_s

    async def roster(self) -> dict[str, str]:
        """Give each machine's address, by name."""
        if self.client.status != "running":
            raise ConnectionError
        workers = (await _apart(self.client.scheduler.identity(n_workers=-1)))["workers"]
        return dict(sorted((str(facts["name"]), address) for address, facts in workers.items()))

    async def machines(self, roster: dict[str, str]) -> list[Machine]:
        found = [Machine(self, name, address) for name, address in roster.items()]
        await together(each.greet for each in found)
        return found


@contextlib.asynccontextmanager
async def connect(source: str) -> AsyncIterator[Lab]:
    dask_use.configure()
    found = access.find(source)
    try:
        await _apart(dask_use.knock(found, _CONNECT_S))
        client = Client(
            found.address,
            security=found.security,
            asynchronous=True,
            set_as_default=False,
            timeout=2 * found.patience_s,
        )
        await _apart(client)
    except OSError:
        message = f"no scheduler answers at {found.address}, or it turned these credentials away"
        raise refusal("lab_unreachable", message, hint="`orchestra lab start DIR` runs it.") from None
    try:
        yield Lab(found, client)
    finally:
        with anyio.move_on_after(0.5, shield=True), contextlib.suppress(OSError):
            await _apart(client.close())
