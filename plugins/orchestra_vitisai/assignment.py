"""AMD's assignment report. The provider runs some of the nodes that it takes on the CPU, and only this tells.

It is written into the model's folder of the disk cache, under the name in an environment variable.
"""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from orchestra.plugin import CPU_PROVIDER, Explanation, Node, Plan, Reason, SessionResources
from orchestra_vitisai import cache
from orchestra_vitisai.options import IN_MEMORY, RUNTIME_NAME, gather

VARIABLE = "XLNX_ONNX_EP_REPORT_FILE"

_ON_THE_CPU = ("CPU", "VITIS_EP_CPU")
_DOUBT = "VitisAI runs some of its own nodes on the CPU, and"


@dataclass(frozen=True, kw_only=True)
class Resources(SessionResources):
    cache: Path | None = None
    key: str = ""
    earlier: Mapping[Path, int] = field(default_factory=dict)
    """When each report that was there before this session was written."""


def report_name() -> str:
    return os.environ.get(VARIABLE) or "vitisai_ep_report.json"


@contextmanager
def open_cache(plan: Plan) -> Iterator[Resources]:
    """Lend a cache to a session that says nothing of one, unless what it would hold is secret."""
    given = {option.name: option.text for option in gather(plan.settings)}
    if "cache_dir" in given:
        folder, late = Path(given["cache_dir"]), _late_key(plan, given)
        if "cache_key" in given and not plan.model.contexts:
            cache.claim(folder / given["cache_key"], plan.model)
        key = {**given, **late}.get("cache_key", "")
        yield Resources(options={RUNTIME_NAME: late}, cache=folder, key=key, earlier=_reports(folder))
    elif (
        given.keys() & {"cache_key", "encryption_key"}
        or given.get(IN_MEMORY, "0") != "0"
        or plan.settings.purpose == "compile"
    ):
        yield Resources(options={RUNTIME_NAME: _late_key(plan, given)})
    else:
        with tempfile.TemporaryDirectory(prefix="orchestra-vitisai-", ignore_cleanup_errors=True) as lent:
            yield Resources(options={RUNTIME_NAME: {"cache_dir": lent, IN_MEMORY: "0"}}, cache=Path(lent))


def _late_key(plan: Plan, given: Mapping[str, str]) -> dict[str, str]:
    """The user's own key stands only in a folder that they name, where its owner can be checked."""
    if plan.model.contexts or {"cache_dir", "cache_key"} <= given.keys():
        return {}
    return {"cache_key": "-".join(filter(None, [given.get("cache_key"), cache.own_key(plan, given)]))}


def explain(resources: Resources) -> Explanation:
    if resources.cache is None:
        return Explanation(unproved=f"{_DOUBT} says which only into a cache_dir on disk")
    path = _this_sessions(resources.cache, resources)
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


def _this_sessions(folder: Path, resources: Resources) -> Path | None:
    """Find a report that this load wrote, or else the one beside the cached work that it reused."""
    reports = _reports(folder)
    fresh = [path for path, written in reports.items() if resources.earlier.get(path) != written]
    if len(fresh) == 1:
        return fresh[0]
    own = folder / resources.key / report_name()
    return own if resources.key and own in reports else None


def _reports(root: Path) -> dict[Path, int]:
    paths = (folder / report_name() for folder in (root, *root.glob("*")))
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}
