"""Running and verifying small models on a plugin's hardware, as `orchestra run` does."""

from __future__ import annotations

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestra._base.findings import StoppedError, errors
from orchestra._commands.command import Request, run_here
from orchestra._commands.run import Measure
from orchestra._config import loading
from orchestra._config.schema import SessionConfig
from orchestra._engine.run import Run
from orchestra._kit.verdicts import RuleResult
from orchestra._protocol.contract import WriteModels
from orchestra._result.run import Result
from orchestra.plugin import Finding, Memory

_GRAPHS = {
    "a product": "(float[2,4] x) => (float[2,4] y) { y = Mul(x, x) }",
    "a convolution": """(float[1,2,8,8] x) => (float[1,1,7,7] y)
        <float[1,2,2,2] w = {0.5, -0.25, 0.75, 1, -1, 0.25, 0.5, 0.125}> { c = Conv(x, w) y = Relu(c) }""",
    "a changing batch": "(float[batch,4] x) => (float[batch,4] y) { y = Mul(x, x) }",
}
_RUN = {"requests": 10}


async def run_models(
    check: Run, session: SessionConfig, devices: list[str], memories: list[Memory], rule: RuleResult
) -> None:
    """Every model in host memory, then the first that ran in each other kind."""
    paths = {name: str(check.scratch / f"model-{index}.onnx") for index, name in enumerate(_GRAPHS)}
    writer = check.new_preparer()
    await writer.call(WriteModels({paths[name]: graph for name, graph in _GRAPHS.items()}))
    await writer.kill()
    folders = (check.scratch / f"run-{index}" for index in itertools.count())
    findings: list[Finding] = []

    async def run(model: str, device: str, memory: Memory) -> bool:
        keys = session.model_dump(exclude_defaults=True) | {"model": paths[model], "memory": memory}
        keys["cpu_nodes"] = "allow"  # A provider may decline any node.
        keys |= {"device": device} if device else {}
        keys |= {"dims": {"batch": [1, 3]}} if "batch" in _GRAPHS[model] else {}
        result = await _execute(check, keys, next(folders))
        findings.extend(_judge(f"{model}, in {memory} memory" + (f" on {device}" if device else ""), result))
        rule.findings += [finding for finding in findings if finding not in rule.findings]
        return findings[-1].code == "verified"

    for device in devices:
        ran = [model for model in _GRAPHS if await run(model, device, "host")]
        if not ran:
            continue
        for memory in memories:
            await run(ran[0], device, memory)
    rule.add()
    if not any(finding.code == "verified" for finding in findings):
        rule.skip("the provider is here, but took none of the models")


async def _execute(check: Run, keys: dict[str, Any], out: Path) -> Result:
    config = loading.from_dict({"run": _RUN, "sessions": {"check": keys}}, Path.cwd(), "", "check")
    result = await run_here(Measure(), Request((config,), interrupt=check.interrupt, strict=True), out=out)
    if check.stopping:
        raise StoppedError
    return result


def _judge(what: str, result: Result) -> list[Finding]:
    """A provider may decline a model, or a kind of memory. It may not get one wrong."""
    faults = errors([*result.findings, *(finding for case in result.cases for finding in case.findings)])
    if faults and (result.verdict == "refused" or all(fault.code == "no_nodes" for fault in faults)):
        return [Finding(code="declined", severity="info", message=f"not run: {what}: {faults[0].message}")]
    if faults:
        return [replace(fault, key="", message=f"{what}: {fault.message}") for fault in faults]
    verdict = result.cases[0].sessions["check"].verify.verdict
    if verdict != "pass":
        return [Finding(code="unverified", message=f"{what}: checking the outputs was {verdict}")]
    return [Finding(code="verified", severity="info", message=f"verified: {what}")]
