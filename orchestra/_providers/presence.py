"""Whether a provider and its device are here."""

from __future__ import annotations

from orchestra._protocol.sessions import Opened
from orchestra._providers.provider import Provider
from orchestra.plugin import ABSENT, Finding, ModelInfo, Settings


def host_findings(provider: Provider, settings: Settings, model: ModelInfo, opened: Opened) -> list[Finding]:
    """The plugin's findings, with the reason for an absence if there is one."""
    host = opened.host
    if opened.absence and not host.assumed:
        return [opened.absence]
    findings = provider.validate(settings, model, host)
    if host.assumed:
        return [finding for finding in findings if finding.code != ABSENT]
    name = provider.info.runtime_name
    if name and name not in host.providers and not any(finding.code == ABSENT for finding in findings):
        findings.append(
            Finding(
                code=ABSENT,
                key="provider",
                message=f"{host.runtime_package} {host.runtime_version} has no {name}",
                hint=f"It has: {', '.join(host.providers)}. "
                'Name an interpreter whose runtime has it with python = "...".',
            )
        )
    return findings
