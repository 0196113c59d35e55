"""The names that ONNX Runtime knows, listed here because the core never imports it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WithJsonSchema

from orchestra._base.findings import nearest
from orchestra._config import values
from orchestra._config.problems import Problem, ProblemsError, problems_of, shown, unknown_key


def _enum(*words: str, prefix: str = "") -> Any:
    aliases: dict[str | int, str] = {prefix + word: word for word in words if prefix}
    parser, schema = values.word_parser(words, aliases), values.word_schema(words, aliases)
    return Annotated[str, BeforeValidator(parser), WithJsonSchema(schema)]


def _own_threads(value: bool) -> bool:
    if not value:
        raise ValueError("cannot be false: the worker has no thread pools for sessions to share")
    return value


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
    "use_per_session_threads": Annotated[bool, AfterValidator(_own_threads)],
}
SESSION_OPTIONS = {name: values.adapter(kind) for name, kind in _ATTRIBUTE_TYPES.items()}
_NEEDS = {
    # attribute: (the attribute that it depends on, the value that this must have)
    "inter_op_num_threads": ("execution_mode", "parallel"),
    "log_verbosity_level": ("log_severity_level", 0),
    "profile_file_prefix": ("enable_profiling", True),
}
PROCESS_WIDE = {"session.set_denormal_as_zero": "0"}
"""The first session of a process decides these entries for all. Each is given with its default."""
_PROVIDER_SUFFIX = "executionprovider"
_SWITCH_WORDS = dict.fromkeys(("true", "yes", "on"), "true") | dict.fromkeys(("false", "no", "off"), "false")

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
        qdq_matmulnbits_block_size use_memory_mapped_ort_model enable_saved_runtime_optimizations
        layer_assignment_settings name_based_layer_assignment max_shape_override compile_only log_id
    """,
    "optimization": """
        disable_specified_optimizers enable_cast_chain_elimination enable_gelu_approximation
        enable_memory_probe_recompute_config memory_optimizer_config minimal_build_optimizations
        constant_folding_max_output_size_in_bytes
    """,
    "ep": """
        context_embed_mode context_enable context_file_path context_model_external_initializers_file_name
        context_node_name_prefix dynamic.workload_type share_ep_contexts stop_share_ep_contexts
        nnapi.partitioning_stop_ops dynamic.qnn_htp_performance_mode enable_weightless
        enable_weightless_ep_context_nodes context_source_model_path
    """,
    "mlas": """
        enable_gemm_fastmath_arm64_bfloat16 use_lut_gemm disable_kleidiai kleidiai.conv_igemm_max_work
        nchwc_pointwise_conv_max_input_channel_batch
    """,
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


def doubtful_entries(session: Mapping[str, Any]) -> Iterator[Problem]:
    """Find what the runtime would take without a word, and not do. `session` may lack some keys."""
    for table in ("session_config", "run_config"):
        if isinstance(entries := session.get(table), dict):
            yield from misspelt(table, entries)
            for key in filter(entries.__contains__, _KNOWN[table]):
                value = entries[key]
                if isinstance(value, str) and (word := _SWITCH_WORDS.get(value.lower())):
                    message = f'the runtime reads a switch as "1" or "0", and not as {shown(value)}'
                    yield Problem((table, key), message, f"Write {word}, with no quotes.", "switch_as_text")


def idle_options(options: Mapping[str, Any], varied: Collection[str]) -> Iterator[Problem]:
    """`varied` are the options that a matrix sets, and that other cases therefore have otherwise."""
    for name, (other, value) in _NEEDS.items():
        restates_default = options.get(name, 0) == 0 or (name, options[name]) == ("inter_op_num_threads", 1)
        if not restates_default and options.get(other) != value:
            message = f"has no effect without {other} = {shown(value)}"
            bears_on_figures = name == "inter_op_num_threads" and other not in varied
            code = "setting_ignored" if bears_on_figures else "not_used"
            yield Problem(("session_options", name), message, "Set that too, or remove this.", code)
    if options.get("enable_profiling"):
        message = "the profiler runs inside the timed requests, and slows them"
        hint = "profile = true takes a separate pass."
        yield Problem(("session_options", "enable_profiling"), message, hint, "profiler_timed")


def misspelt(table: Literal["session_config", "run_config"], keys: Iterable[str]) -> Iterator[Problem]:
    """Find entries that the runtime would not know, and ignore. A provider's own are left to its plugin."""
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
        elif providers_own and (spelt := _with_provider_respelt(key)) != key:
            hint = f'Did you mean "{spelt}"?'
        else:
            if not providers_own:
                yield _unknown_entry(table, key)
            continue
        message = "looks misspelt, and ONNX Runtime ignores entries that it does not know"
        yield Problem((table, key), message, hint, "misspelt_key")


def _with_provider_respelt(key: str) -> str:
    """A provider reads the entries under its whole name, in lower case: `ep.cudaexecutionprovider.`."""
    _, owner, name = key.split(".", 2)
    owner = owner.lower()
    if suffix := nearest(_PROVIDER_SUFFIX, [owner[-length:] for length in range(15, 20)], cutoff=0.9):
        return f"ep.{owner.removesuffix(suffix)}{_PROVIDER_SUFFIX}.{name}"
    return key


def _unknown_entry(table: str, key: str) -> Problem:
    message = "is not an entry that Orchestra knows; the runtime ignores those that it does not"
    if key.partition(".")[0] in _SESSION_KEYS:
        hint = "It is passed on, but nothing shows that it took effect. Check its spelling, or remove it."
        return Problem((table, key), message, hint, "setting_ignored")
    return Problem(
        (table, key), message, "It is passed on, since it may be a provider's own.", "unknown_entry"
    )
