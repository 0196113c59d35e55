"""The preparer's process. Each of its commands stands alone, since a reference run may kill it."""

from __future__ import annotations

from orchestra._preparer.services.base import Sessions
from orchestra._preparer.services.checking import Checking
from orchestra._preparer.services.locating import Locating
from orchestra._preparer.services.planning import Planning
from orchestra._preparer.services.plugins import Plugins
from orchestra._preparer.services.tracing import Tracing
from orchestra._protocol.channel import Channel

AHEAD = (
    "orchestra._preparer.prepared",
    "orchestra._models.sources",
    "orchestra._verify.verifier",
    "orchestra._verify.uninformative",
    "numpy.random",
)
"""What nearly every run needs, for a preparer that starts early."""
SERVICES = (Plugins, Planning, Checking, Tracing, Locating)


def main() -> None:
    channel = Channel()
    sessions = Sessions(channel)
    channel.serve(*(service(channel, sessions) for service in SERVICES))
