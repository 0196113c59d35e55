"""Rewrite docs/findings.md and docs/providers/options.md: `python docs/generate.py`."""

from __future__ import annotations

from importlib.metadata import distribution
from pathlib import Path

from orchestra._base.catalogue import SUBJECTS
from orchestra.plugin import FindingKind, Option, ProviderInfo

OPTIONS = Path(__file__).parent / "providers" / "options.md"
FINDINGS = Path(__file__).parent / "findings.md"

_OPTIONS_HEAD = """\
# Provider options

<!-- docs/generate.py writes this page from the bundled plugins. -->

What each [provider](README.md) takes in a session's `options`.
"""
_FINDINGS_HEAD = """\
# Findings

<!-- docs/generate.py writes this page from orchestra/_base/catalogue/ and the bundled plugins. -->

A finding has a `code`, a `severity`, a `key`, a `message`, a `hint` and an `effect`; `--json` shows them all.
The worst effect among a run's findings and limits is its verdict.

| Effect | Exit |
|---|---|
| crashed | 3 |
| refused | 2 |
| fail | 1 |
| interrupted | 130, or 143 |
| inconclusive | 4 |
| none | 0. The verdict stands: the figures are for what was asked, or can only err on the slow side |

An `info` has no effect, and an error that is found while planning refuses the run.
"""
_VALUES = {
    "bool": "boolean",
    "int": "whole number",
    "size": 'size, as in `"2GB"`',
    "string": "text",
    "path": "path",
    "list": "list",
    "any": "",
}


def bundled() -> dict[str, ProviderInfo]:
    entries = distribution("orchestra-ort").entry_points.select(group="orchestra.providers")
    describers = {entry.name: getattr(entry.load(), "orchestra_describe_provider", None) for entry in entries}
    return {name: describe() for name, describe in describers.items() if describe}


def findings_page() -> str:
    sections: dict[str, tuple[FindingKind, ...]] = dict(SUBJECTS)
    listed: set[FindingKind] = set()
    for name, info in sorted(bundled().items()):
        if own := tuple(kind for kind in info.findings if kind not in listed):
            sections[f"The `{name}` plugin"] = own
            listed.update(own)
    lines = [_FINDINGS_HEAD]
    for title, kinds in sections.items():
        lines += [f"## {title}", "", "| Code | Effect | Meaning | Remedy |", "|---|---|---|---|"]
        for kind in sorted(kinds, key=lambda kind: kind.code):
            effect = kind.effect + (f"; {kind.as_warning} as a warning" if kind.as_warning else "")
            lines.append(f"| `{kind.code}` | {effect} | {kind.meaning} | {kind.remedy} |")
        lines.append("")
    return "\n".join(lines)


def options_page() -> str:
    lines = [_OPTIONS_HEAD]
    for name, info in sorted(bundled().items()):
        lines += [f"## {name}", "", options_table(info.options), ""]
    return "\n".join(lines)


def options_table(options: tuple[Option, ...]) -> str:
    if not options:
        return "This provider has no options."
    rows = ["| Option | Value | Default | Meaning |", "|---|---|---|---|"]
    for option in options:
        names = ", ".join(f"`{name}`" for name in (option.name, *option.aliases))
        cells = (names, _values(option), option.default, option.help)
        rows.append("| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(rows)


def _values(option: Option) -> str:
    choices = ", ".join(f"`{choice}`" for choice in option.choices)
    parts = [f"list of {choices}" if choices and option.type == "list" else choices or _VALUES[option.type]]
    if option.minimum is not None:
        parts.append(f"at least {option.minimum}")
    if option.maximum is not None:
        parts.append(f"at most {option.maximum}")
    if option.secret:
        parts.append("secret")
    return ", ".join(filter(None, parts))


if __name__ == "__main__":
    FINDINGS.write_text(findings_page(), encoding="utf-8", newline="\n")
    OPTIONS.write_text(options_page(), encoding="utf-8", newline="\n")
