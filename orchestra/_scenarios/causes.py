"""Naming the cause of a failure, and trying its remedy. Nothing here changes a verdict."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from dataclasses import replace

import anyio

from orchestra._base.findings import FindingsError, StoppedError, errors
from orchestra._config.verification import original_model
from orchestra._engine.case import Case
from orchestra._engine.placement import on_cpu
from orchestra._engine.session import Session
from orchestra._engine.verify_settings import conversion_settings, verify_settings
from orchestra._judge.accuracy import may_miss_accuracy
from orchestra._protocol.answers import VerifySettings
from orchestra._protocol.causes import CouldSaturate, ExplainConversion, ExplainOverflow
from orchestra._scenarios.locate import chart_layers
from orchestra._scenarios.retrying import DISABLED_PASSES, Retrier
from orchestra.plugin import CPU_PROVIDER, Finding

_LONGEST_S = 120.0
_OF_THE_RUNTIME = {"load_failed", "request_failed", "crash"}
_OF_PLACEMENT = {"no_nodes", "cpu_nodes"}
_EXACT_PRODUCTS = "session.x64quantprecision"
_LEVELS = ("all", "extended", "basic", "none")
_MOST_NAMED = 6


async def explain(case: Case, stopped_by: Sequence[Finding]) -> None:
    """`stopped_by` holds the errors that ended the case, if any did."""
    for session in case.sessions:
        if session.job.program or not session.job.feeds.checked:
            continue
        own = [each for each in errors(stopped_by) if f"{each.key}.".startswith((".", f"{session.key}."))]
        retrier = Retrier(case, session)
        with anyio.move_on_after(_LONGEST_S) as limit:
            try:
                await _explain(case, session, retrier, {each.code for each in own})
            except StoppedError:
                return
            except (
                Exception
            ):  # The failure is already known, and must not be lost to a fault in explaining it.
                case.run.log.write("info", f"no cause was found: {traceback.format_exc()}")
        if limit.cancelled_caught:
            await case.run.preparer.kill()
            await retrier.worker.kill()
            message = f"the search for the cause was given up after {_LONGEST_S:g} s"
            case.note(session, [Finding(code="cause_unknown", severity="info", message=message)])
        await retrier.worker.dismiss()


async def _explain(case: Case, session: Session, retrier: Retrier, codes: set[str]) -> None:
    if codes & _OF_PLACEMENT:
        case.note(session, await _placement(session, retrier))
        return
    result = session.result
    wrong = any(check.verdict == "fail" for check in result.verify.outputs.values())
    wrong |= bool(result.verify.layer_check and result.verify.layer_check.verdict == "fail")
    conversion = _failed_conversion(case, session, wrong=wrong)
    if conversion and await _conversion(case, session, conversion):
        return
    if wrong and verify_settings(session).arithmetic == "fp16":
        await _overflow(case, session, verify_settings(session))
    if wrong or codes & _OF_THE_RUNTIME:
        found = await _saturation(case, session, retrier) if wrong else []
        case.note(session, found or await _optimiser(session, retrier))
    if conversion and not result.verify.layers:
        await chart_layers(case, session)


def _failed_conversion(case: Case, session: Session, *, wrong: bool) -> VerifySettings | None:
    """Give the settings that hold a session to another model, if it failed by that model's answers."""
    result, against = session.result, session.config.checks.against
    failed = may_miss_accuracy(result)
    if failed and result.accuracy and result.accuracy.metrics:
        metric = next(iter(result.accuracy.metrics.values()))
        failed = (metric.conversion_drop or 0.0) >= (metric.provider_drop or 0.0)
    if original := original_model(against):
        checks = result.original.outputs.values() if result.original else ()
        failed |= any(check.verdict == "fail" for check in checks)
        return conversion_settings(session, original) if failed else None
    other = next((each for each in case.sessions if each.name == against), None)
    if other and other.config.model != session.config.model and (failed or wrong):
        return verify_settings(session, other)
    return None


async def _conversion(case: Case, session: Session, settings: VerifySettings) -> bool:
    try:
        found = await case.run.preparer.call(ExplainConversion(settings, session.job.feeds.checked))
    except StoppedError:
        raise
    except FindingsError:  # Not every model can be simulated, and the chart may still name a layer.
        return False
    if session.planned.synthetic:
        found = [_of_generated_inputs(each) for each in found]
    case.note(session, found)
    return bool(found) or (session.planned.precision == "fp16" and await _overflow(case, session, settings))


def _of_generated_inputs(finding: Finding) -> Finding:
    if finding.code not in ("range_clips", "range_too_wide"):
        return finding
    hint = "The inputs were generated, so the range may suit real ones. Give samples with --data."
    return replace(finding, hint="\n".join([hint, *finding.hint.splitlines()[1:]]))


async def _overflow(case: Case, session: Session, settings: VerifySettings) -> bool:
    if any(each.code == "fp16_overflow" and each.key == session.key for each in case.result.findings):
        return True
    found = await case.run.preparer.call(ExplainOverflow(settings, session.job.feeds.checked))
    case.note(session, [_cause("too_large_for_fp16", each.message, each.hint) for each in found])
    return bool(found)


async def _saturation(case: Case, session: Session, retrier: Retrier) -> list[Finding]:
    if session.planned.precision != "quantised":
        return []
    facts = await case.run.preparer.call(CouldSaturate(session.config.model))
    if not facts.full_range_weights:
        return []
    what = "products of 8-bit weights saturate on this CPU, which lacks VNNI"
    hint = "Quantise the weights to 7 bits (reduce_range), as orchestra adapt does."
    if on_cpu(session) and await retrier.cures(entries={_EXACT_PRODUCTS: "1"}):
        hint += f'\nOr set session_config."{_EXACT_PRODUCTS}" = 1. That was tried, and the outputs are right.'
        return [_cause("int8_saturation", what, hint)]
    if facts.cpu_saturates and not on_cpu(session) and session.job.plan.settings.device == "CPU":
        return [replace(_cause("int8_saturation", what, hint), message=f"likely cause: {what}")]
    return []


async def _optimiser(session: Session, retrier: Retrier) -> list[Finding]:
    level = session.job.session_options.get("graph_optimization_level", "all")
    if level == "none" or not await retrier.cures(level="none"):
        return []
    lower = _LEVELS[_LEVELS.index(level) + 1 :] if level in _LEVELS else _LEVELS[1:]
    for best in lower:
        if best == "none" or await retrier.cures(level=best):
            break
    where, hint = "", f'Set optimization = "{best}". That was tried, and the outputs match the reference.'
    if name := await retrier.faulty_pass():
        where = f", in its pass {name}"
        value = retrier.without_passes([name])[DISABLED_PASSES]
        hint += f'\nSo they do with only that pass off: session_config."{DISABLED_PASSES}" = "{value}"'
    return [_cause("optimiser_fault", f"ONNX Runtime's graph optimiser brings the failure{where}", hint)]


async def _placement(session: Session, retrier: Retrier) -> list[Finding]:
    result, plan = session.result, session.planned.plan
    if sizes := _free_sizes(session):
        provider, nodes = plan.translation.chain[0].name, await retrier.nodes_with(sizes)
        taken, before = nodes.get(provider, 0), result.nodes or {}
        if (
            taken
            and taken / sum(nodes.values()) > before.get(provider, 0) / max(1, sum(before.values())) + 0.1
        ):
            table = ", ".join(
                f"{name} = {size}" if name.isidentifier() else f'"{name}" = {size}'
                for name, size in sizes.items()
            )
            hint = (
                f"Set dims = {{ {table} }}, or run orchestra adapt. That was tried, and "
                f"the nodes on the CPU went from {before.get(CPU_PROVIDER, 0):,} "
                f"to {nodes.get(CPU_PROVIDER, 0):,}."
            )
            return [
                _cause("free_dimensions", f"the provider needs a fixed size for {', '.join(sizes)}", hint)
            ]
    if any(tensor.dtype == "double" for tensor in (*plan.model.inputs, *plan.model.outputs)):
        message = "likely cause: the model computes in float64, which few devices have"
        hint = "Export it in float32, or let orchestra adapt narrow it."
        return [Finding(code="device_lacks", severity="warning", message=message, hint=hint)]
    if not session.placed or any(
        node.reason for node in result.left_on_cpu
    ):  # The provider's own are better.
        return []
    taken_kinds = {
        n.operator for nodes in session.placed.assignment for n in nodes if n.provider != CPU_PROVIDER
    }
    if not (lacking := [name for name in result.cpu_operators if name not in taken_kinds]):
        return []
    message = (
        f"likely cause: the provider lacks {', '.join(lacking[:_MOST_NAMED])} for these types and shapes"
    )
    hint = "Export the model with other operators, or let orchestra adapt fold and narrow what it can."
    return [Finding(code="device_lacks", severity="warning", message=message, hint=hint)]


def _free_sizes(session: Session) -> dict[str, int]:
    """Give each named dimension that is not fixed the size that it has in the first request."""
    plan = session.planned.plan
    return {
        name: size
        for tensor in plan.model.inputs
        for name, size in zip(tensor.shape or (), plan.model.feeds[0].get(tensor.name, ()), strict=False)
        if isinstance(name, str) and name not in plan.settings.fixed_dims
    }


def _cause(code: str, message: str, hint: str) -> Finding:
    return Finding(code=code, severity="warning", message=f"cause: {message}", hint=hint)
