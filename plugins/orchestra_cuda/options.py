"""The CUDA provider's options, and how both NVIDIA providers spell values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from orchestra.plugin import Option

RUNTIME_NAME = "CUDAExecutionProvider"
STREAM = "user_compute_stream"
# The runtime reads these with 32-bit parsers.
INT_MAX = 2**31 - 1
SIZE_MAX = 2**64 - 1


def flag(name: str, help: str, default: bool = False) -> Option:
    return Option(name=name, type="bool", default=str(default).lower(), help=help)


def number(name: str, default: int, help: str, minimum: int = 0, maximum: int = INT_MAX) -> Option:
    return Option(name=name, type="int", default=str(default), help=help, minimum=minimum, maximum=maximum)


def size(name: str, default: str, help: str, minimum: int = 0) -> Option:
    return Option(name=name, type="size", default=default, help=help, minimum=minimum, maximum=SIZE_MAX)


COMMON = (
    number("device_id", 0, 'Which GPU to use; the same as device = "GPU.N".'),
    Option(
        name=STREAM,
        type="any",
        default="false",
        help="true: run on a CUDA stream that Orchestra makes outside the runtime. Needs cuda-bindings.",
    ),
)

TUNING = (
    flag("use_tf32", "Use TF32 for float matrix products and convolutions, on Ampere and later.", True),
    size("gpu_mem_limit", "no limit", "The most that the runtime's arena may take on the GPU.", minimum=1),
    Option(
        name="arena_extend_strategy",
        type="string",
        default="kNextPowerOfTwo",
        choices=("kNextPowerOfTwo", "kSameAsRequested"),
        help="How the arena grows.",
    ),
    flag("enable_cudnn", "Use cuDNN. Without it, operators that need it cannot run.", True),
    Option(
        name="cudnn_conv_algo_search",
        type="string",
        default="EXHAUSTIVE",
        choices=("EXHAUSTIVE", "HEURISTIC", "DEFAULT"),
        help="How cuDNN picks a convolution algorithm for each new shape.",
    ),
    flag("cudnn_conv_use_max_workspace", "Let that search use as much memory as it wants.", True),
    flag("cudnn_conv1d_pad_to_nc1d", "Pad 1-D convolutions to [N,C,1,D] in place of [N,C,D,1]."),
    flag("prefer_nhwc", "Prefer channels-last kernels."),
    flag("fuse_conv_bias", "Let cuDNN fuse a convolution with its bias."),
    number("sdpa_kernel", 0, "A bit mask of the attention kernels to allow; 0 lets the runtime choose."),
    flag("do_copy_in_default_stream", "Copy on the compute stream, not on streams of their own.", True),
    flag("use_ep_level_unified_stream", "Run every request of the session on one stream."),
    flag("tunable_op_enable", "Use tunable operators."),
    flag("tunable_op_tuning_enable", "Tune them while running. Needs tunable operators."),
    number("tunable_op_max_tuning_duration_ms", 0, "The time allowed for tuning each; 0 is no limit."),
    size("external_data_loader_chunk_bytes", "2MiB", "The size of each read of external weights."),
    size("external_data_loader_pinned_memory_bytes", "32MiB", "Pinned memory for staging external weights."),
    number("external_data_loader_reading_threads", 4, "Threads that read external weights."),
)

OPTIONS = (
    *COMMON,
    flag("enable_cuda_graph", "Capture a request as a CUDA graph and replay it."),
    number("min_num_runs_before_cuda_graph_capture", 2, "Ordinary runs before the graph is captured."),
    *TUNING,
)


def as_strings(options: Mapping[str, Any]) -> dict[str, str]:
    """Booleans become True or False, the one spelling that every parser takes. Empty values are left out."""
    texts = {
        name: ",".join(value) if isinstance(value, list | tuple) else str(value)
        for name, value in options.items()
        if name != STREAM
    }
    return {name: text for name, text in texts.items() if text}
