"""The option table. The provider passes over an unknown name in silence, and only logs a bad value."""

from __future__ import annotations

from orchestra.plugin import Option

RUNTIME_NAME = "QNNExecutionProvider"
OFFLOAD = "offload_graph_io_quantization"
DEFAULT_CHIP = "SM8650"

_MOST = 2**31 - 1

NPU_OPTIONS = (
    Option(
        name="soc_model",
        type="any",
        default=f"the chip that is here; {DEFAULT_CHIP} on the simulator",
        help='The chip\'s name or number: "SM8650", 60, or "60,88" for several in one compiled model.',
    ),
    Option(
        name="htp_arch", type="int", minimum=0, maximum=_MOST, help="The Hexagon architecture, such as 73."
    ),
    Option(
        name="htp_performance_mode",
        type="string",
        choices=(
            *("default", "burst", "balanced", "low_balanced", "high_performance"),
            *("sustained_high_performance", "power_saver", "low_power_saver", "high_power_saver"),
            "extreme_power_saver",
        ),
        default="default",
        help="The NPU's clock and power.",
    ),
    Option(
        name="htp_graph_finalization_optimization_mode",
        type="int",
        minimum=0,
        maximum=3,
        default="0",
        help="From 1 to 3, a longer compile for a faster graph.",
    ),
    Option(
        name="htp_bf16_enable",
        type="bool",
        default="false",
        help="Compute float models in bf16 and not fp16. It needs a `soc_model` of 88 or more.",
    ),
    Option(
        name="enable_htp_fp16_precision",
        type="bool",
        help="Compute float models in fp16. With a chip named, the simulator does so either way.",
    ),
    Option(name="vtcm_mb", type="int", minimum=0, maximum=_MOST, help="The NPU's fast memory to use, in MB."),
    Option(
        name="rpc_control_latency",
        type="int",
        minimum=0,
        maximum=_MOST,
        help="The latency allowed to calls into the NPU, in microseconds.",
    ),
    Option(
        name="qnn_context_priority",
        type="string",
        choices=("low", "normal", "normal_high", "high"),
        default="normal",
        help="This model's priority among those that share the NPU.",
    ),
    Option(
        name="enable_htp_spill_fill_buffer",
        type="bool",
        default="false",
        help="Let the partitions of a compiled model share scratch memory.",
    ),
    Option(
        name="enable_vtcm_backup_buffer_sharing",
        type="bool",
        default="false",
        help="Share the backup of the fast memory between sessions.",
    ),
)
OPTIONS = (
    *NPU_OPTIONS,
    Option(
        name=OFFLOAD,
        type="bool",
        default="true",
        help="Quantise the inputs and dequantise the outputs on the CPU.",
    ),
    Option(
        name="device_id", type="int", minimum=0, maximum=_MOST, default="0", help="Which of several to use."
    ),
    Option(
        name="profiling_level",
        type="string",
        choices=("off", "basic", "detailed", "optrace"),
        default="off",
        help="QNN's own profiler, whose cost is inside the timing.",
    ),
    Option(name="profiling_file_path", type="path", help="The CSV file for QNN's profiler."),
    Option(name="op_packages", type="string", help="Custom operator packages, in the provider's own syntax."),
    Option(name="backend_type", type="any", help="Refused: use the session's `device`."),
    Option(name="backend_path", type="any", help="Refused: use the session's `device`."),
)
