"""Asking a live session which provider has each node."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from orchestra._protocol.placement import Assignment
from orchestra._stats.traces import kernels_run
from orchestra.plugin import Node


def recorded(session: Any) -> Assignment:
    entries = (
        tuple(Node(name=node.name, operator=node.op_type, provider=part.ep_name) for node in part.get_nodes())
        for part in session.get_provider_graph_assignment_info()
    )
    return tuple(filter(None, entries))


def traced(session: Any) -> Assignment:
    """End the profiling of a runtime that records no assignment, and give the nodes that it saw run."""
    text = Path(session.end_profiling()).read_text(encoding="utf-8", errors="replace")
    return tuple((node,) for node in kernels_run(json.loads(text, strict=False)))
