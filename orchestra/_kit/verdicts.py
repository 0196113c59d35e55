"""The rules of the contract, and how a plugin did on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rich.text import Text

from orchestra._base.findings import Verdict, describe, errors
from orchestra._report.screen import plain
from orchestra._result.run import FORMAT
from orchestra._result.verdicts import OptionalJudgement
from orchestra.plugin import Finding

RULES = {
    "loads": "it imports, and its hooks are declared correctly",
    "types": "hooks give the right types, and do not raise",
    "pure": "pure hooks leave the machine and their arguments alone",
    "repeatable": "the same arguments give the same results",
    "options": "unknown options are refused",
    "allocation": "every tensor is placed, and no unknown size is pre-allocated",
    "release": "resources are released, in order",
    "models": "small models run and verify",
}
_STYLES = {"pass": "green", "fail": "red", "skipped": "yellow", "interrupted": "yellow"}


@dataclass(kw_only=True)
class RuleResult:
    verdict: OptionalJudgement = "skipped"
    reason: str = "the check ended before it"
    """Why it was skipped."""
    findings: list[Finding] = field(default_factory=list)

    def add(self, findings: Iterable[Finding] = ()) -> None:
        self.findings += [finding for finding in dict.fromkeys(findings) if finding not in self.findings]
        self.verdict, self.reason = "fail" if errors(self.findings) else "pass", ""

    def skip(self, reason: str) -> None:
        if self.verdict != "fail":
            self.verdict, self.reason = "skipped", reason


@dataclass(kw_only=True)
class Checked:
    format: int = FORMAT
    verdict: Verdict = "pass"
    provider: str
    plugin: str = ""
    rules: dict[str, RuleResult] = field(default_factory=lambda: {name: RuleResult() for name in RULES})


def render(checked: Checked) -> Text:
    return Text("\n").join(_lines(checked))


def _lines(checked: Checked) -> Iterator[Text]:
    for name, rule in checked.rules.items():
        said = plain(f"{name:<11} {rule.reason or RULES[name]}")
        yield Text.assemble((f"{rule.verdict:<8}", _STYLES[rule.verdict]), said)
        for finding in rule.findings:
            mark = "" if finding.severity == "info" else f"{finding.severity}: "
            text = f"{mark}{describe(finding)}".replace("\n", "\n" + " " * 10)
            yield plain(" " * 10 + text, "dim" if finding.severity == "info" else "")
    skipped = [name for name, rule in checked.rules.items() if rule.verdict == "skipped"]
    subject = checked.provider + (f" ({checked.plugin})" if checked.plugin else "")
    yield Text.assemble(
        (f"\n{checked.verdict.upper()}  ", f"bold {_STYLES[checked.verdict]}"),
        plain(subject + (f"; skipped: {', '.join(skipped)}" if skipped else "")),
    )
