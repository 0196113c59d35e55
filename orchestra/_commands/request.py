"""What the commands that take one config are asked, and how each begins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestra._base.findings import RefusedError, refusal
from orchestra._config.loading import Config
from orchestra._engine.observer import Observer
from orchestra._engine.run import Run
from orchestra._engine.signals import Interrupt
from orchestra._result.run import Result
from orchestra.plugin import Finding


@dataclass(frozen=True)
class Request:
    config: Config
    observer: Observer | None = None
    interrupt: Interrupt | None = None
    strict: bool = False

    def begin(self, command: str, findings: Iterable[Finding] = (), *, assume_present: bool = False) -> Run:
        config = self.config
        start = Result(command=command, source=config.source, findings=[*config.warnings, *findings])
        return Run(
            start,
            config.run,
            self.observer,
            self.interrupt,
            strict=self.strict,
            assume_present=assume_present,
        )

    def store(self, run: Run, out: Path | None) -> None:
        run.store_in(out, self.config.name, {"config.toml": self.config})


def not_for_a_matrix(done: str) -> RefusedError:
    hint = "Run it, then use its best.toml."
    return refusal("conflict", f"a matrix cannot be {done}", key="matrix", hint=hint)
