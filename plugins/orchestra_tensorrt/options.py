"""The TensorRT provider's options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from orchestra.plugin import Option
from orchestra_cuda.options import COMMON, TUNING, flag, number, size

RUNTIME_NAME = "TensorrtExecutionProvider"
CUDA_PREFIX = "cuda_"
PROFILES = ("trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes")
PRECISIONS = ("trt_int8_enable", "trt_bf16_enable", "trt_fp16_enable")
"""The coarsest comes first."""
DECISIVE = (*PROFILES, *PRECISIONS, "trt_cuda_graph_enable")

_TACTICS = ("CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS")


def _path(name: str, default: str, help: str) -> Option:
    return Option(name=name, type="path", default=default, help=help)


def _shapes(name: str, help: str) -> Option:
    return Option(name=name, type="any", default="from dims", help=help)


OPTIONS = (
    *COMMON,
    flag("trt_fp16_enable", "Allow FP16 kernels."),
    flag("trt_bf16_enable", "Allow BF16 kernels, on Ampere and later."),
    flag(
        "trt_layer_norm_fp32_fallback",
        "Under FP16 or BF16, keep in FP32 a power that feeds a reduction, but no LayerNormalization node.",
    ),
    flag("trt_int8_enable", "Allow INT8 kernels. Needs Q/DQ nodes in the model, or a calibration table."),
    Option(
        name="trt_int8_calibration_table_name",
        type="string",
        default="none",
        help="The calibration table: a file in trt_engine_cache_path if that is set, else beside the config.",
    ),
    flag("trt_int8_use_native_calibration_table", "The table is in TensorRT's format, not ONNX Runtime's."),
    flag("trt_sparsity_enable", "Use sparse kernels where the weights allow."),
    flag("trt_dla_enable", "Run what fits on a Deep Learning Accelerator. Needs FP16 or INT8."),
    number("trt_dla_core", 0, "Which DLA core to use."),
    _shapes(PROFILES[0], 'The least shape of each dynamic input, as { x = [1, 3] } or "x:1x3".'),
    _shapes(PROFILES[1], "The shapes that the engine is tuned for."),
    _shapes(PROFILES[2], "The greatest shapes."),
    flag("derive_profiles", "Make the profile from lists in dims. Orchestra's own; not passed on.", True),
    Option(
        name="inner_tensors",
        type="list",
        default="none",
        help="Names in the profile that are not inputs, as a split graph needs. Orchestra's own.",
    ),
    size("trt_max_workspace_size", "TensorRT's own", 'The most scratch memory for a layer, such as "2GB".'),
    number("trt_builder_optimization_level", 3, "Higher builds for longer, for a faster engine.", maximum=5),
    flag("trt_build_heuristics_enable", "Build faster by heuristics. Deprecated: use optimisation level 2."),
    number("trt_auxiliary_streams", -1, "Extra streams for one request; -1 lets TensorRT choose.", -1),
    Option(
        name="trt_tactic_sources",
        type="list",
        default="TensorRT's own",
        choices=tuple(sign + tactic for tactic in _TACTICS for sign in "+-"),
        help="Kernel libraries to add or take away.",
    ),
    Option(
        name="trt_preview_features",
        type="list",
        default="none",
        choices=("ALIASED_PLUGIN_IO_10_03",),
        help="Preview features to turn on.",
    ),
    flag("trt_force_sequential_engine_build", "Build engines one at a time."),
    flag("trt_context_memory_sharing_enable", "Share scratch memory between the model's subgraphs."),
    flag("trt_cuda_graph_enable", "Capture a request as a CUDA graph and replay it."),
    number("trt_max_partition_iterations", 1000, "The most attempts at splitting the graph.", minimum=1),
    number("trt_min_subgraph_size", 1, "The fewest nodes that are worth an engine.", minimum=1),
    Option(name="trt_op_types_to_exclude", type="list", default="none", help="Operators to leave to CUDA."),
    Option(name="trt_extra_plugin_lib_paths", type="list", default="none", help="TensorRT plugin libraries."),
    flag("trt_engine_cache_enable", "Keep built engines on disk, and load them next time."),
    _path("trt_engine_cache_path", "the working directory", "The folder for engines. Orchestra creates it."),
    Option(name="trt_engine_cache_prefix", type="string", default="none", help="A prefix for their names."),
    flag("trt_engine_hw_compatible", "Build cached engines that run on any GPU from Ampere on."),
    flag("trt_engine_decryption_enable", "Decrypt cached engines with a library of yours."),
    _path("trt_engine_decryption_lib_path", "none", "That library. It must export decrypt."),
    flag("trt_weight_stripped_engine_enable", "Leave the weights out of engines, and refit them on loading."),
    _path("trt_onnx_model_folder_path", "none", "The folder of the model that holds those weights."),
    flag("trt_timing_cache_enable", "Keep kernel timings on disk, to shorten later builds."),
    _path("trt_timing_cache_path", "trt_engine_cache_path", "The folder for them. Orchestra creates it."),
    flag("trt_force_timing_cache", "Use a timing cache made on another GPU."),
    flag("trt_dump_ep_context_model", "Write an EPContext model while running. orchestra compile sets it."),
    _path("trt_ep_context_file_path", "none", "Where to write it: a file, or a folder if it has no suffix."),
    number("trt_ep_context_embed_mode", 0, "1 puts the engine in that model; 0 beside it.", maximum=1),
    flag("trt_dump_subgraphs", "Write each subgraph that TensorRT takes to the working directory."),
    flag("trt_detailed_build_log", "Log each step of the build."),
    *(replace(option, name=CUDA_PREFIX + option.name, help=f"CUDA: {option.help}") for option in TUNING),
)


def cuda_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Give the options of the CUDA provider behind TensorRT, under that provider's names."""
    return {
        name.removeprefix(CUDA_PREFIX): value
        for name, value in options.items()
        if name.startswith(CUDA_PREFIX)
    }
