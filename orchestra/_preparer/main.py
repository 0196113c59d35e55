"""The preparer's process. Each of its commands stands alone, since a reference run may kill it."""

from __future__ import annotations

from collections.abc import Iterator

from orchestra._preparer.services.base import Service, Sessions
from orchestra._preparer.services.checking import Checking
from orchestra._preparer.services.planning import Planning
from orchestra._preparer.services.plugins import Plugins
from orchestra._protocol.channel import Channel

AHEAD = (
    "orchestra._preparer.prepared",
    "orchestra._models.sources",
    "orchestra._verify.verifier",
    "orchestra._verify.uninformative",
    "numpy.random",
)
"""What nearly every run needs, for a preparer that starts early."""


def services(channel: Channel) -> Iterator[Service]:
    """Those that every run needs come first. The rest are imported only once a command is not found."""
    sessions = Sessions(channel)
    for service in (Plugins, Planning, Checking):
        yield service(channel, sessions)

    from orchestra._preparer.services.layers import Layers

    yield Layers(channel, sessions)

    from orchestra._preparer.services.accuracy import Accuracy
    from orchestra._preparer.services.adapting import Adapting
    from orchestra._preparer.services.contract import Contract
    from orchestra._preparer.services.locating import Locating
    from orchestra._preparer.services.optests import OperatorTests
    from orchestra._preparer.services.tracing import Tracing

    for rare in (Accuracy, Tracing, Locating, OperatorTests, Adapting, Contract):
        yield rare(channel, sessions)


def main() -> None:
    channel = Channel()
    channel.serve(services(channel))
