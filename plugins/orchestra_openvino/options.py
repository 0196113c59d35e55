"""The option table, and how each option reaches each flavour."""

from __future__ import annotations

from orchestra.plugin import Option

RUNTIME_NAME = "OpenVINOExecutionProvider"
_MOST_THREADS = 1024

OPTIONS = (
    Option(
        name="precision",
        type="string",
        choices=("FP32", "FP16", "BF16", "ACCURACY"),
        default="FP16 on a GPU or NPU; FP32 on a CPU",
        help="What to compute in. ACCURACY keeps the model's own precision where the device can.",
    ),
    Option(
        name="num_of_threads",
        type="int",
        minimum=1,
        maximum=_MOST_THREADS,
        aliases=("threads",),
        help="Threads of the CPU device. The session's `threads` sets it too.",
    ),
    Option(
        name="num_streams",
        type="int",
        minimum=1,
        maximum=_MOST_THREADS,
        default="1",
        aliases=("streams",),
        help="Requests that a CPU or GPU works on at once.",
    ),
    Option(name="cache_dir", type="path", help="A folder for OpenVINO's own cache of compiled models."),
    Option(
        name="model_priority",
        type="string",
        choices=("LOW", "MEDIUM", "HIGH", "DEFAULT"),
        default="DEFAULT",
        help="This model's priority among those that share a GPU or NPU.",
    ),
    Option(
        name="load_config",
        type="any",
        help="OpenVINO properties by device: a table, inline JSON or the path of a JSON file.",
    ),
    Option(
        name="reshape_input",
        type="any",
        help='Sizes or inclusive ranges to compile for: "x[5,4],y[1..8,4]", or { y = ["1..8", 4] }.',
    ),
    Option(name="enable_qdq_optimizer", type="bool", default="false", help="Tune a QDQ model for the NPU."),
    Option(
        name="enable_opencl_throttling",
        type="bool",
        default="false",
        help="Spend less CPU time waiting for the GPU.",
    ),
    Option(
        name="enable_causallm",
        type="bool",
        default="false",
        help="Keep a cache inside. Refused with `generate`.",
    ),
    Option(
        name="disable_dynamic_shapes",
        type="bool",
        help="No effect: the built-in flavour decides it from the device.",
    ),
    Option(name="layout", type="string", help='Tensor layouts, as in "x[NCHW]". Built-in flavour only.'),
    Option(name="device_luid", type="string", help="Pick an adapter by its LUID. Built-in flavour only."),
    Option(name="hint_enable_gqa", type="bool", help="Take GroupQueryAttention nodes. Plugin flavour only."),
    Option(name="dump_subgraphs", type="bool", help="Write out each subgraph. Plugin flavour only."),
    Option(
        name="npu_platform",
        type="string",
        help='For `compile --unchecked`: an NPU that is not here, such as "4000". Plugin flavour only.',
    ),
    Option(name="device_type", type="any", help="Refused: use the session's `device`."),
    Option(name="device_id", type="any", help="Refused: use the session's `device`."),
    Option(name="device_memory_name", type="any", help="Refused: use the session's `memory`."),
    Option(name="context", type="any", help="Refused: an address means nothing in another process."),
)

BUILT_IN_ONLY = ("disable_dynamic_shapes", "layout", "device_luid")
PLUGIN_ONLY = ("hint_enable_gqa", "dump_subgraphs", "npu_platform")
PASSED_ON = ("enable_causallm", "hint_enable_gqa", "dump_subgraphs", *BUILT_IN_ONLY)

# The built-in flavour takes these by name. The plugin flavour ignores the name and wants the property.
PROPERTIES = {
    # option: (property, the devices that have it)
    "precision": ("INFERENCE_PRECISION_HINT", ("CPU", "GPU", "NPU")),
    "num_of_threads": ("INFERENCE_NUM_THREADS", ("CPU",)),
    "num_streams": ("NUM_STREAMS", ("CPU", "GPU")),
    "cache_dir": ("CACHE_DIR", ("CPU", "GPU", "NPU", "AUTO")),
    "model_priority": ("MODEL_PRIORITY", ("GPU", "NPU", "AUTO")),
    "enable_qdq_optimizer": ("NPU_QDQ_OPTIMIZATION", ("NPU",)),
    "enable_opencl_throttling": ("PLUGIN_THROTTLE", ("GPU",)),
}

_USE_DEVICE = 'Choose the device with the session\'s own key, as in device = "GPU.1".'
REFUSED = {
    # option: the way forward
    "device_type": _USE_DEVICE,
    "device_id": _USE_DEVICE,
    "device_memory_name": 'It belongs to onnxruntime_perf_test. Use memory = "pinned".',
    "context": "It is an address, which means nothing in the process that runs the model. Remove it.",
}


def as_text(value: object) -> str:
    """Write a value as text. The built-in flavour reads only `true` and `false` as booleans."""
    return str(value).lower() if isinstance(value, bool) else str(value)
