"""The names that ONNX Runtime knows, listed here because the core never imports it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, WithJsonSchema

from orchestra._config import values
from orchestra._config.problems import Problem, ProblemsError, problems_of, unknown_key
from orchestra._records.findings import nearest


def _enum(*words: str, prefix: str = "") -> Any:
    aliases: dict[str | int, str] = {prefix + word: word for word in words if prefix}
    parser, schema = values.word_parser(words, aliases), values.word_schema(words, aliases)
    return Annotated[str, BeforeValidator(parser), WithJsonSchema(schema)]


_Threads = Annotated[int, Field(ge=0, le=values.MAX_THREADS)]
_ATTRIBUTE_TYPES: dict[str, Any] = {
    "enable_cpu_mem_arena": bool,
    "enable_mem_pattern": bool,
    "enable_mem_reuse": bool,
    "enable_profiling": bool,
    "execution_mode": _enum("sequential", "parallel", prefix="ort_"),
    "execution_order": _enum("default", "priority_based", "memory_efficient"),
    "graph_optimization_level": values.Optimization,
    "inter_op_num_threads": _Threads,
    "intra_op_num_threads": _Threads,
    "log_severity_level": Annotated[int, Field(ge=-1, le=4)],
    "log_verbosity_level": values.Size,
    "logid": str,
    "optimized_model_filepath": values.PathText,
    "profile_file_prefix": values.PathText,
    "use_deterministic_compute": bool,
    "use_per_session_threads": bool,
}
SESSION_OPTIONS = {name: TypeAdapter(kind) for name, kind in _ATTRIBUTE_TYPES.items()}

_SESSION_KEYS = {
    "session": """
        allow_released_opsets_only collect_node_memory_stats_to_file debug_layout_transformation
        disable_aot_function_inlining disable_cpu_ep_fallback disable_double_qdq_remover
        disable_model_compile disable_prepacking disable_quant_qdq dynamic_block_base
        enable_quant_qdq_cleanup fail_on_suboptimal_compiled_model force_spinning_stop
        graph_optimizations_loop_level inter_op.allow_spinning intra_op.allow_spinning
        intra_op_thread_affinities load_model_format model_external_initializers_file_folder_path
        node_partition_config_file optimized_model_external_initializers_file_name
        optimized_model_external_initializers_min_size_in_bytes qdq_matmulnbits_accuracy_level
        qdqisint8allowed record_ep_graph_assignment_info resource_cuda_partitioning_settings
        save_external_prepacked_constant_initializers save_model_format set_denormal_as_zero
        strict_shape_type_inference use_device_allocator_for_initializers use_env_allocators
        use_ort_model_bytes_directly use_ort_model_bytes_for_initializers x64quantprecision
        disable_qdq_constant_folding enable_dq_matmulnbits_fusion inter_op.spin_backoff_max
        inter_op.spin_duration_us intra_op.spin_backoff_max intra_op.spin_duration_us
        qdq_matmulnbits_block_size
    """,
    "optimization": """
        disable_specified_optimizers enable_cast_chain_elimination enable_gelu_approximation
        enable_memory_probe_recompute_config memory_optimizer_config minimal_build_optimizations
    """,
    "ep": """
        context_embed_mode context_enable context_file_path context_model_external_initializers_file_name
        context_node_name_prefix dynamic.workload_type share_ep_contexts stop_share_ep_contexts
    """,
    "mlas": "enable_gemm_fastmath_arm64_bfloat16 use_lut_gemm disable_kleidiai",
}
_KNOWN = {
    "session_config": [f"{group}.{name}" for group, names in _SESSION_KEYS.items() for name in names.split()],
    "run_config": [
        "disable_synchronize_execution_providers",
        "gpu_graph_id",
        "memory.enable_memory_arena_shrinkage",
    ],
}


def parse_session_options(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    parsed, problems = {}, []
    for name, value in table.items():
        if name not in SESSION_OPTIONS:
            problems.append(unknown_key(name, SESSION_OPTIONS))
            continue
        try:
            parsed[name] = SESSION_OPTIONS[name].validate_python(value, strict=True)
        except ValidationError as error:
            problems.extend(problem.under(name) for problem in problems_of(error))
    if problems:
        raise ProblemsError(problems)
    return parsed


def is_known(key: str) -> bool:
    """Whether this is a session config entry of the runtime's, or has the form of a provider's own."""
    return key in _KNOWN["session_config"] or (key.startswith("ep.") and key.count(".") > 1)


def misspelt(table: Literal["session_config", "run_config"], keys: Iterable[str]) -> Iterator[Problem]:
    """The runtime ignores an entry that it does not know. A key unlike any known one may just be newer."""
    known = _KNOWN[table]
    other = "run_config" if table == "session_config" else "session_config"
    for key in keys:
        if key in known:
            continue
        match = nearest(key, known, cutoff=0.88 if key.startswith("ep.") else 0.85)
        match = match or next((name for name in known if name.endswith(f".{key}")), None)
        providers_own = key.startswith("ep.") and key.count(".") > 1
        if key in _KNOWN[other]:
            hint = f"It belongs in {other}."
        elif key.removeprefix("session.") in SESSION_OPTIONS:
            hint = "It belongs in session_options."
        elif match and (not providers_own or key.split(".")[1] in ("context", "dynamic")):
            hint = f'Did you mean "{match}"?'
        else:
            continue
        message = "looks misspelt, and ONNX Runtime ignores entries that it does not know"
        yield Problem((table, key), message, hint, "misspelt_key")
