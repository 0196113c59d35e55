"""`verify` of a suite: a tree of ONNX tests, a folder of models, or one that is built in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from orchestra._base.findings import CrashedError, RefusedError, refusal, under
from orchestra._commands.command import Command, Job
from orchestra._commands.conformance.files import Known, find_cases
from orchestra._commands.conformance.nights import Baseline, settle
from orchestra._commands.conformance.running import Suite
from orchestra._commands.unused import timing_keys
from orchestra._config.loading import Config
from orchestra._config.schema import RunConfig
from orchestra._engine.chooser import choose
from orchestra._engine.run import Run
from orchestra._protocol.conformance import (
    FAULTS,
    OPERATORS_SUITE,
    CaseFiles,
    selects,
)
from orchestra._protocol.events import CaseFinished
from orchestra._protocol.optests import (
    ListOperators,
    WriteBlankModel,
    WriteSuite,
)
from orchestra._result.run import CaseResult
from orchestra.plugin import Finding

_MOST_CRASHES = 10
_DEFAULT_TIMEOUTS_S = {"load_timeout": 60.0, "request_timeout": 20.0}
# Idle threads that spin take the processor from the preparer, and nothing is timed here.
_DEFAULT_ENTRIES = {"session.intra_op.allow_spinning": "0"}


def with_test_defaults(config: Config, suite: str = "") -> Config:
    timeouts = {key: s for key, s in _DEFAULT_TIMEOUTS_S.items() if key not in config.run.model_fields_set}
    [(name, session)] = config.sessions.items()
    changes: dict[str, object] = {"session_config": _DEFAULT_ENTRIES | session.session_config}
    if suite == OPERATORS_SUITE and session.cpu_nodes == "auto":
        changes["cpu_nodes"] = "0%"  # Or a provider could pass a QDQ test by taking only its conversions.
    return replace(
        config,
        run=config.run.model_copy(update=timeouts),
        sessions={name: session.model_copy(update=changes)},
    )


@dataclass(frozen=True, kw_only=True)
class VerifyTests(Command):
    """Run the tests that the config's one session has as its `model`."""

    NAME = "verify"
    SHOWS_PHASES = False  # They change too fast.
    known: Known = field(default_factory=Known)
    baseline: Baseline | None = None
    suite: str = ""
    """The built-in suite, if it is one. Its jobs have a tree of its tests as their `model`."""
    locate: bool = False

    async def jobs(self, run: Run, configs: Sequence[Config]) -> list[Job]:
        """Give a job for the tests that have data, and one for the models that have none."""
        [config] = configs
        [(name, session)] = config.sessions.items()
        root, only = Path(session.model), tuple(config.run.only or ())
        if self.suite:
            _refuse_unusable_keys(config)
            found = await self._write_suite(run, root := run.scratch / "suite", config.run)
        else:
            found = await _selected(run, root, find_cases(root), only)
        if not found:
            hint = "It takes globs for operators or ids, as in --only 'Conv*,test_resize_*'."
            raise refusal("no_cases", f"--only {','.join(only)} selects no test", hint=hint)
        tests = tuple(each for each in found if each.data)
        models = tuple(each for each in found if not each.data)
        seeded = self.suite == OPERATORS_SUITE or models
        run.note(timing_keys(config, self.NAME, also=[] if seeded else ["seed"]))
        if tests:
            _refuse_unusable_keys(config)
        ids = [each.id for each in found]
        run.note([] if only else self.known.unused(set(ids)))
        if self.baseline:
            run.note(self.baseline.coverage(ids, selected=bool(only)))
        selected = replace(
            config,
            run=config.run.model_copy(update={"tests": None, "only": None}),
            sessions={name: session.model_copy(update={"model": str(root)})},
        )
        jobs = [
            Job(configs=(with_test_defaults(selected, self.suite),), tests=tests),
            Job(configs=(selected,), tests=models),
        ]
        return [job for job in jobs if job.tests]

    async def _write_suite(self, run: Run, root: Path, asked: RunConfig) -> list[CaseFiles]:
        run.observer.phase(f"writing the tests of {self.suite}")
        items: list[CaseFiles | None] = []
        only = tuple(asked.only or ())
        command = WriteSuite(
            suite=self.suite, folder=str(root), only=only, count=asked.tests, seed=asked.seed
        )
        for _ in range(_MOST_CRASHES):
            try:
                await run.preparer.stream(replace(command, start=len(items)), items.append)
            except CrashedError as error:
                if error.findings[0].code != "crash":
                    raise
                message = f"test {len(items) + 1} is left out, since {error.findings[0].message}"
                run.note([Finding(code="test_left_out", severity="warning", message=message)])
                items.append(None)
            else:
                return [test for test in items if test]
        raise CrashedError(
            Finding(code="crash", message="the preparer keeps crashing as it writes the tests")
        )

    async def execute(self, run: Run, job: Job) -> None:
        [config] = job.configs
        [(name, session)] = config.sessions.items()
        count, root = len(job.tests), Path(session.model)
        run.observer.phase("checking 1 test case" if count == 1 else f"checking {count:,} test cases")
        blank = str(run.scratch / "blank.onnx")
        await run.preparer.call(WriteBlankModel(blank))
        plain: dict[str, object] = {"model": blank, "dims": {}, "inputs": {}}
        plain |= {"data": [], "preprocess": None, "classes": None}
        on_blank = replace(config, sessions={name: session.model_copy(update=plain)})
        [chosen] = await choose(run, on_blank, partial(run.new_worker, settings=config.run))
        findings = under(chosen.key, chosen.findings)
        run.note(findings)
        for finding in findings:
            if finding.code == "stand_in":
                run.announce(finding)
        run.open_folder()
        names = {job.case_id(test.id): test.id for test in job.tests}
        tests = [
            replace(
                test,
                id=job.case_id(test.id),
                model=str(root / test.model),
                data=tuple(str(root / each) for each in test.data),
            )
            for test in job.tests
        ]

        def judge(result: CaseResult) -> None:
            listed = self.known.excuses(names[result.id], result.outcome or "")
            before = self.baseline.outcome(result.id, names[result.id]) if self.baseline else None
            settle(result, listed=listed, before=before)

        if not tests[0].data:
            await chosen.worker.dismiss()
            return await self._verify_models(run, config, tests, judge)
        try:
            await Suite(run, config, chosen, tests, judge, suite=self.suite, locate=self.locate).run()
        finally:
            run.note(run.log.take_findings())

    async def _verify_models(
        self, run: Run, config: Config, tests: list[CaseFiles], judge: Callable[[CaseResult], None]
    ) -> None:
        from orchestra._commands.conformance.models import verify_model

        for number, test in enumerate(tests, 1):
            run.observer.phase(f"model {number} of {len(tests)}: {test.id}")
            result = await verify_model(run, config, test.id, test.model, locate=self.locate)
            if run.stopping:
                return
            judge(result)
            run.record(CaseFinished(case=test.id, result=result))

    def conclude(self, run: Run, configs: Sequence[Config], jobs: Sequence[Job]) -> None:
        """A test is off the list of known failures only when it matches on every machine."""
        outcomes: dict[str, set[str | None]] = {}
        for job in jobs:
            for test in job.tests:
                if state := run.state.cases.get(job.case_id(test.id)):
                    outcomes.setdefault(test.id, set()).add(state.result.outcome)
        run.note(self.known.now_passing(test for test, seen in outcomes.items() if seen == {"match"}))
        seen = set().union(*outcomes.values())
        if self.suite and seen and seen.isdisjoint(["match", *FAULTS]) and not run.stopping:
            if "declined" in seen and seen <= {"declined", "cpu_fails_too"}:
                run.note([Finding(code="all_declined", message="the provider took none of the tests")])
            else:
                message = "no test that the provider took has an answer to judge it by"
                run.note([Finding(code="nothing_judged", severity="warning", message=message)])
        super().conclude(run, configs, jobs)


async def _selected(run: Run, root: Path, tests: list[CaseFiles], only: Sequence[str]) -> list[CaseFiles]:
    if not only:
        return tests
    operators = await run.preparer.call(ListOperators(tuple(str(root / test.model) for test in tests)))
    return [test for test, own in zip(tests, operators, strict=True) if selects(only, test.id, own)]


def _refuse_unusable_keys(config: Config) -> None:
    [session] = config.sessions.values()
    checks = session.checks
    reasons: dict[str, dict[str, object]] = {
        "each test case brings its own inputs": {
            "dims": session.dims,
            "inputs": session.inputs,
            "data": session.data,
            "verify.inputs": checks.inputs,
            "verify.samples": checks.samples,
        },
        "each test case brings its own outputs": {
            "verify.outputs": checks.outputs,
            "verify.against": checks.against,
            "verify.top1": checks.top1 is not None,
            "verify.kl": checks.kl is not None,
            "verify": session.verify is False,
        },
        "test cases are loaded as they are": {"compile": session.compile},
        "nothing is timed": {
            "concurrency": session.concurrency > 1,
            "rate": session.rate,
            "soak": config.soak,
            "require": session.require,
            "run.duration": config.run.duration != "auto",
            "run.requests": config.run.requests,
        },
    }
    findings = [
        Finding(code="not_for_suite", key=key, message=f"does not apply to a folder of test cases: {reason}")
        for reason, keys in reasons.items()
        for key, given in keys.items()
        if given
    ]
    if findings:
        raise RefusedError(*findings)
