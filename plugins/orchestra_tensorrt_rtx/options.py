"""The option table and the chips, from the header in NVIDIA's package."""

from __future__ import annotations

from orchestra.plugin import Chip, Option
from orchestra_cuda.options import COMMON, flag, number, size

RUNTIME_NAME = "NvTensorRTRTXExecutionProvider"
PROFILES = ("nv_profile_min_shapes", "nv_profile_opt_shapes", "nv_profile_max_shapes")
TARGET = "nv_target_sm"
EXCLUDED = "nv_op_types_to_exclude"
GRAPH = "enable_cuda_graph"
NOT_PASSED_ON = ("device_id", "derive_profiles", "inner_tensors")

_CHIPS = {"sm86": "RTX 30 series", "sm89": "RTX 40 series", "sm120": "RTX 50 series", "sm121": "GB10"}
CHIPS = tuple(Chip(name=name, device="GPU", options={TARGET: name}, title=t) for name, t in _CHIPS.items())

OPTIONS = (
    *COMMON,
    Option(
        name=TARGET,
        type="string",
        choices=tuple(_CHIPS),
        default="the GPU that is here",
        help="For `compile --unchecked`: the GPU to compile for.",
    ),
    Option(name=EXCLUDED, type="list", help="Operators to leave to the CPU."),
    Option(name=PROFILES[0], type="any", help="The least shape of each dynamic input, as { x = [1, 3] }."),
    Option(name=PROFILES[1], type="any", help="The shapes that the engine is tuned for."),
    Option(name=PROFILES[2], type="any", help="The greatest shapes."),
    flag("derive_profiles", "Make the profile from lists in dims. Orchestra's own; not passed on.", True),
    Option(name="inner_tensors", type="list", help="Names in the profile that are not inputs. Orchestra's."),
    flag(GRAPH, "Capture a request as a CUDA graph and replay it."),
    size("nv_max_workspace_size", "TensorRT's own", "The most scratch memory for building."),
    size("nv_max_shared_mem_size", "the GPU's", "The most shared memory for a kernel."),
    Option(name="nv_runtime_cache_path", type="path", help="A folder for kernels compiled while loading."),
    Option(
        name="nv_weight_streaming_budget",
        type="string",
        default="0",
        help='Weights to keep on the GPU, as "512M" or "50%". "0" is no streaming, and "-1" automatic.',
    ),
    flag("nv_use_external_data_initializer", "Hand weights over from memory, and not inside the model."),
    flag("nv_use_sync_gpu_allocator", "Allocate with cudaMalloc, and not asynchronously."),
    flag("nv_persistent_context_memory", "Keep the engine's memory between requests."),
    number("nv_multi_rotary_cache_concat_offset", 0, "The token at which LongRoPE's long cache starts."),
    flag("nv_weight_stripped_engine_enable_experimental", "Compile engines without their weights."),
    flag("nv_detailed_build_log", "Log each layer and its type."),
    flag("nv_dump_subgraphs", "Write each partition to the working folder."),
    flag("nv_enable_profiling", "Time each layer, at a cost that is inside the timing."),
    Option(name="nv_profiling_output_file", type="path", help="The file for those times."),
)
