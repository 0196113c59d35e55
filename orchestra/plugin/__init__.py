"""What a provider plugin imports: `hookimpl`, the data that hooks take and give, and a few helpers.

The hooks themselves are in `orchestra.hookspecs`.
"""

import pluggy

from orchestra.plugin._assignment import CPU_PROVIDER, Explanation, LogLine, Node, Reason
from orchestra.plugin._formats import ModelFormats
from orchestra.plugin._gauges import Gauge
from orchestra.plugin._helpers import cache_in_use, library_stamp, nearest
from orchestra.plugin._host import Device, Host, ProviderSetup
from orchestra.plugin._memory import Allocation, Buffer, Placement
from orchestra.plugin._memory import Memory as Memory
from orchestra.plugin._model import ContextNode, ModelInfo, Tensor
from orchestra.plugin._provider import ABSENT, Chip, Finding, FindingKind, Option, ProviderInfo, Settings
from orchestra.plugin._provider import Effect as Effect
from orchestra.plugin._session import (
    Approximation,
    ChainEntry,
    CompileRoute,
    Plan,
    SessionFacts,
    SessionResources,
    Translation,
)
from orchestra.plugin._session import Precision as Precision

__all__ = [
    "ABSENT",
    "CPU_PROVIDER",
    "Allocation",
    "Approximation",
    "Buffer",
    "ChainEntry",
    "Chip",
    "CompileRoute",
    "ContextNode",
    "Device",
    "Explanation",
    "Finding",
    "FindingKind",
    "Gauge",
    "Host",
    "LogLine",
    "ModelFormats",
    "ModelInfo",
    "Node",
    "Option",
    "Placement",
    "Plan",
    "ProviderInfo",
    "ProviderSetup",
    "Reason",
    "SessionFacts",
    "SessionResources",
    "Settings",
    "Tensor",
    "Translation",
    "cache_in_use",
    "hookimpl",
    "library_stamp",
    "nearest",
]

hookimpl = pluggy.HookimplMarker("orchestra")
