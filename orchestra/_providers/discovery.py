"""Finding installed plugins by entry point, without importing them."""

from __future__ import annotations

import functools
import re
from dataclasses import replace
from importlib import metadata, util
from pathlib import Path

from orchestra._base.findings import refusal, suggest
from orchestra._protocol.sessions import PluginRef
from orchestra._providers.provider import named
from orchestra._providers.signatures import UPGRADE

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
        owners = " and ".join(sorted(f"{claim.distribution} {claim.version}" for claim in claims))
        raise refusal(
            "provider_claimed_twice",
            f'the provider name "{name}" is claimed by {owners}',
            key="provider",
            hint="Uninstall one of them.",
        )
    (entry,) = _entry_points()[name]
    _check_requirement(claims[0], (entry.dist and entry.dist.requires) or [])
    return replace(claims[0], packages=_packages(entry))


def _check_requirement(plugin: PluginRef, requires: list[str]) -> None:
    """Installers let a requirement be broken later on, and the plugin would then fail in some obscure way."""
    ours = [text for text in requires if re.match(r"(?i)orchestra[-_.]+ort(?![\w.-])", text)]
    if not ours or plugin.distribution == DISTRIBUTION:  # Our own extras name each other.
        return
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.version import Version

    version = metadata.version(DISTRIBUTION)
    for text in ours:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            message = f"{named(plugin)} has a requirement that cannot be read: {text}"
            raise refusal("plugin_error", message, key="provider") from None
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        if unmet := [each for each in requirement.specifier if not each.contains(version, prereleases=True)]:
            newer = any(
                each.operator in (">", ">=", "~=", "==")
                and Version(each.version.removesuffix(".*")) >= Version(version)
                for each in unmet
            )
            raise refusal(
                "orchestra_version",
                f"{named(plugin)} needs {'a newer' if newer else 'another release of'} Orchestra: "
                f"it requires {DISTRIBUTION}{requirement.specifier}, and this is {version}",
                key="provider",
                hint=UPGRADE if newer else "Install a release of the plugin that supports this one.",
            )


def _packages(entry: metadata.EntryPoint) -> dict[str, str]:
    listed = (entry.dist and entry.dist.read_text("top_level.txt")) or ""
    names = {re.split("[.:]", entry.value)[0].strip(), *listed.split()}
    return {
        name: folder for name in sorted(names) if name.isidentifier() and (folder := package_folder(name))
    }
