"""Finding installed plugins by entry point, without importing them."""

from __future__ import annotations

import functools
from dataclasses import replace
from importlib import metadata, util
from pathlib import Path

from orchestra._records.findings import refusal, suggest
from orchestra._records.jobs import PluginRef

GROUP = "orchestra.providers"
DISTRIBUTION = "orchestra-ort"


@functools.cache
def _entry_points() -> dict[str, list[metadata.EntryPoint]]:
    found: dict[str, list[metadata.EntryPoint]] = {}
    for entry in metadata.entry_points(group=GROUP):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


def installed_names() -> list[str]:
    return sorted(_entry_points())


def package_folder(package: str) -> str:
    """The folder that holds a top-level package or module, or "" when there is none."""
    spec = util.find_spec(package)
    if spec and spec.submodule_search_locations:
        return str(Path(next(iter(spec.submodule_search_locations))).parent)
    return str(Path(spec.origin).parent) if spec and spec.origin else ""


def find_plugin(name: str) -> PluginRef:
    claims = [
        PluginRef(
            name=name,
            target=entry.value,
            distribution=entry.dist.name if entry.dist else "",
            version=entry.dist.version if entry.dist else "",
        )
        for entry in _entry_points().get(name, [])
    ]
    if not claims:
        raise refusal(
            "unknown_provider",
            f'no plugin is installed for a provider named "{name}"',
            key="provider",
            hint=suggest(name, installed_names(), "Installed"),
        )
    if len(claims) > 1:
        owners = " and ".join(claim.distribution for claim in claims)
        raise refusal(
            "provider_claimed_twice",
            f'the provider name "{name}" is claimed by {owners}',
            key="provider",
            hint="Uninstall one of them.",
        )
    return replace(claims[0], packages=_packages(_entry_points()[name][0]))


def _packages(entry: metadata.EntryPoint) -> dict[str, str]:
    listed = (entry.dist and entry.dist.read_text("top_level.txt")) or ""
    names = {entry.module.partition(".")[0], *listed.split()}
    return {
        name: folder for name in sorted(names) if name.isidentifier() and (folder := package_folder(name))
    }
