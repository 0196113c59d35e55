"""How Orchestra sets Dask up, and what it says when a scheduler cannot be reached."""

from __future__ import annotations

import logging
import warnings

import dask
from distributed.comm import connect
from distributed.comm.addressing import get_address_host
from distributed.comm.core import FatalCommClosedError
from distributed.versions import VersionMismatchWarning

from orchestra._base.findings import refusal
from orchestra._lab.access import Access

_QUIET = {
    # With Dask's defaults, an idle worker takes 3% of a core from whatever is being measured.
    "worker.profile.enabled": False,
    "admin.tick.interval": "1s",
    "admin.tick.cycle": "5s",
    "admin.system-monitor.interval": "5s",
    "admin.system-monitor.gil.enabled": False,
    "scheduler.active-memory-manager.start": False,
    "scheduler.work-stealing": False,
    "scheduler.reuse-broadcast-comm": True,  # Or each call to a machine costs it a TLS handshake.
    "scheduler.worker-ttl": "60s",
    "scheduler.http.routes": [],
    "worker.http.routes": [],
    "diagnostics.nvml": False,  # It would poll the GPU, and fail where a driver awaits a restart.
    "comm.timeouts.connect": "3s",
}


def configure() -> None:
    dask.config.set({f"distributed.{key}": value for key, value in _QUIET.items()})
    # What matters to the user becomes a finding. Dask gives its client's logger a level of its own.
    for name in ("distributed", "distributed.client", "tornado", "tornado.application", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.simplefilter("ignore", VersionMismatchWarning)  # Machines may differ in Python.


async def knock(access: Access, timeout_s: float) -> str:
    """Give the address by which the scheduler is reached from here. Raise OSError if it does not answer."""
    try:
        comm = await connect(access.address, timeout_s, **access.security.get_connection_args("client"))
    except FatalCommClosedError:
        message = f"the scheduler at {access.address} has other credentials than {access.source}"
        hint = "Copy the folder again from the machine that started the lab."
        raise refusal("lab_credentials", message, hint=hint) from None
    except (TypeError, ValueError, RuntimeError) as error:
        hint = (
            "A cluster that `orchestra lab start` did not make takes its credentials from Dask's own config."
        )
        raise refusal("lab_address", f"cannot connect to {access.address}: {error}", hint=hint) from None
    host: str = get_address_host(comm.local_address)
    await comm.close()
    return host
