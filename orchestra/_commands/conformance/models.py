"""A model with no test data as a test: verified as any model is, on generated inputs."""

from __future__ import annotations

import contextlib
import copy
from dataclasses import replace

from orchestra._base.catalogue import row_of
from orchestra._base.findings import FindingsError, errors
from orchestra._commands.command import Job
from orchestra._commands.verify import Verify
from orchestra._config.loading import Config
from orchestra._engine.run import Run
from orchestra._protocol.optests import ListOperators, WeighOperators
from orchestra._result.run import CaseResult
from orchestra._result.session import SessionResult
from orchestra._result.tests import SuiteFacts


async def verify_model(run: Run, config: Config, case_id: str, model: str, *, locate: bool) -> CaseResult:
    [(name, session)] = config.sessions.items()
    own = replace(config, sessions={name: session.model_copy(update={"model": model})})
    await Verify(locate=locate).execute(run, Job(configs=(own,), names=(case_id,)))
    result = copy.deepcopy(run.judged(case_id))
    result.outcome, result.test = _outcome(result), SuiteFacts(cpu_work={})
    with contextlib.suppress(FindingsError):  # The outcome has said what is wrong with the model.
        [operators] = await run.preparer.call(ListOperators((model,)))
        result.operators = sorted(operators)
        for ran in result.sessions.values():
            result.test.cpu_work = await _cpu_work(run, ran)
    return result


def _outcome(result: CaseResult) -> str:
    if result.verdict == "pass":
        return "match"
    if result.verdict in ("crashed", "inconclusive"):
        return result.verdict
    for session in result.sessions.values():
        if "fail" in (session.verify.verdict, *(limit.verdict for limit in session.thresholds)):
            return "differs"
    return next((row_of(finding).outcome for finding in errors(result.findings)), "error")


async def _cpu_work(run: Run, session: SessionResult) -> dict[str, float]:
    """Divide the work that was left on the CPU among its operators, by their work in the whole model."""
    if not session.cpu_operators or session.work_share is None:
        return {}
    shapes = {
        name: tuple(size if isinstance(size, int) else 1 for size in tensor.shape)
        for name, tensor in session.tensors.items()
        if tensor.role == "input" and tensor.shape is not None
    }
    shares = await run.preparer.call(WeighOperators(session.model, shapes))
    weights = {operator: _share_of(operator, shares) for operator in session.cpu_operators}
    total = sum(weights.values()) or 1.0
    return {operator: (1 - session.work_share) * weight / total for operator, weight in weights.items()}


def _share_of(operator: str, shares: dict[str, float]) -> float:
    """The runtime fuses what is left to it, and names the result after an operator in it: `FusedConv`."""
    if operator in shares:
        return shares[operator]
    return max(
        (share for name, share in shares.items() if name in operator), default=min(shares.values(), default=0)
    )
