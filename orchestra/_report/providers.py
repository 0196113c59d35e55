"""The list of providers, on the screen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rich.text import Text

from orchestra._base.findings import describe
from orchestra._report.screen import plain
from orchestra._result.providers import ProviderStatus

_STYLES = {"present": "green", "absent": "yellow", "broken": "red"}


def render(statuses: Iterable[ProviderStatus]) -> Text:
    return Text("\n\n").join(Text("\n").join(_lines(status)) for status in statuses)


def _lines(status: ProviderStatus) -> Iterator[Text]:
    yield Text.assemble(
        plain(status.name, "bold"), (f"  {status.status}  ", _STYLES[status.status]), plain(status.summary)
    )
    versions = [status.plugin, *(f"{name} {version}" for name, version in status.versions.items())]
    if any(versions):
        yield plain(f"  {', '.join(filter(None, versions))}", "dim")
    alike: dict[tuple[str, str], list[str]] = {}
    for device in status.devices:
        alike.setdefault((device.reason or "found", device.hint), []).append(device.name or "device")
    for (reason, hint), names in alike.items():
        yield plain("\n    ".join([f"  {', '.join(names)}: {reason}", *hint.splitlines()]))
    for finding in status.findings:
        yield plain(f"  {describe(finding)}")
