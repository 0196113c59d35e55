"""AMD's assignment report. The provider runs some of the nodes that it takes on the CPU, and only this tells.

It is written into the model's folder of the disk cache, under the name in an environment variable.
"""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from orchestra.plugin import CPU_PROVIDER, Explanation, Node, Plan, Reason, SessionResources
from orchestra_vitisai.options import IN_MEMORY, RUNTIME_NAME, gather

VARIABLE = "XLNX_ONNX_EP_REPORT_FILE"

_ON_THE_CPU = ("CPU", "VITIS_EP_CPU")
_DOUBT = "VitisAI runs some of its own nodes on the CPU, and"
_BLOCK_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class Resources(SessionResources):
    cache: Path | None = None
    earlier: Mapping[Path, int] = field(default_factory=dict)
    """When each report that was there before this session was written."""


def report_name() -> str:
    return os.environ.get(VARIABLE) or "vitisai_ep_report.json"


@contextmanager
def open_cache(plan: Plan) -> Iterator[Resources]:
    """Lend a cache to a session that says nothing of one, unless what it would hold is secret."""
    given = {option.name: option.text for option in gather(plan.settings)}
    if "cache_dir" in given:
        cache = Path(given["cache_dir"])
        yield Resources(cache=cache, earlier=_reports(cache))
    elif (
        given.keys() & {"cache_key", "encryption_key"}
        or given.get(IN_MEMORY, "0") != "0"
        or plan.settings.purpose == "compile"
    ):
        yield Resources()
    else:
        with tempfile.TemporaryDirectory(prefix="orchestra-vitisai-", ignore_cleanup_errors=True) as folder:
            yield Resources(options={RUNTIME_NAME: {"cache_dir": folder, IN_MEMORY: "0"}}, cache=Path(folder))


def explain(plan: Plan, resources: Resources) -> Explanation:
    if resources.cache is None:
        return Explanation(unproved=f"{_DOUBT} says which only into a cache_dir on disk")
    path = _this_sessions(plan, resources.cache, resources.earlier)
    if path is None:
        return Explanation(unproved=f"{_DOUBT} wrote no report of which")
    try:
        nodes = tuple(map(_node, json.loads(path.read_bytes())["nodeStat"]))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        return Explanation(unproved=f"{_DOUBT} its report cannot be read ({type(error).__name__}: {error})")
    text = "VitisAI's report has it on the CPU"
    reasons = tuple(Reason(node=node, text=text) for node in nodes if node.provider == CPU_PROVIDER)
    return Explanation(nodes=nodes, reasons=reasons)


def _node(entry: Mapping[str, str]) -> Node:
    provider = CPU_PROVIDER if entry["device"] in _ON_THE_CPU else RUNTIME_NAME
    return Node(
        name=str(next(iter(entry.get("output", ())), "")), operator=str(entry["opType"]), provider=provider
    )


def _this_sessions(plan: Plan, cache: Path, earlier: Mapping[Path, int]) -> Path | None:
    """Find a report that this load wrote, or else the one beside the cached work that it reused."""
    reports = _reports(cache)
    fresh = [path for path, written in reports.items() if earlier.get(path) != written]
    if len(fresh) == 1:
        return fresh[0]
    key = next((option.text for option in gather(plan.settings) if option.name == "cache_key"), None)
    own = cache / (key or _md5(plan.model.path)) / report_name()
    return own if own in reports else None


def _reports(cache: Path) -> dict[Path, int]:
    paths = (folder / report_name() for folder in (cache, *cache.glob("*")))
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}


def _md5(path: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with Path(path).open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
