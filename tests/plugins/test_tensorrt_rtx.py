import pytest

import orchestra_tensorrt_rtx as rtx
from orchestra.plugin import CPU_PROVIDER, Device, Host, LogLine, ModelInfo, Node, Plan, Settings, Tensor

NAME = "NvTensorRTRTXExecutionProvider"
GPUS = tuple(
    Device(provider=NAME, type="GPU", index=n, registration=NAME, memory=("device",)) for n in (1, 2)
)
HOST = Host(devices=GPUS)
X = Tensor(name="x", role="input", dtype="float", shape=("N", 2))
MODEL = ModelInfo(inputs=(X,), feeds=tuple({"x": (size, 2)} for size in (1, 4, 8)))


def test_the_gpu_is_chosen_by_device_and_the_profile_comes_from_dims():
    settings = Settings(device="GPU.1", dims={"N": (1, 4, 8)}, options={"device_id": 1})
    (entry,) = rtx.orchestra_translate_options(settings, MODEL, HOST).chain
    assert entry.devices == GPUS[1:]
    assert entry.options == {
        "enable_cuda_graph": "False",
        "nv_profile_min_shapes": "x:1x2",
        "nv_profile_opt_shapes": "x:4x2",
        "nv_profile_max_shapes": "x:8x2",
    }


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"device": "GPU.2"}, "device"),
        ({"memory": "pinned"}, "memory"),
        ({"options": {"nv_target_sm": "sm89"}}, "options.nv_target_sm"),
        ({"options": {"nv_profile_min_shapes": "x:1x2"}}, "options.nv_profile_min_shapes"),
        ({"options": {"nv_profiling_output_file": "a.json"}}, "options.nv_profiling_output_file"),
        ({"raw_options": {"nv_target_sm": "sm89"}}, "raw_options.nv_target_sm"),
    ],
)
def test_what_cannot_work_is_refused(settings, key):
    findings = rtx.orchestra_validate(Settings(**settings), MODEL, HOST)
    assert [finding.key for finding in findings if finding.severity == "error"] == [key]


def test_each_rejected_node_gets_the_line_after_its_check():
    def record(name, operator, reason):
        return [
            f'ModelImporter.cpp:140: While parsing node number 2 [{operator} -> "h"]:',
            *("--- Begin node ---", f"Node name: {name}".strip(), "--- End node ---"),
            *(f"ERROR: onnxOpCheckers.cpp:1 In function check{operator}:", f"[8] {reason}"),
        ]

    texts = [*record("", "Det", "false"), *record("pool", "MaxPool", "Assertion failed: no dilations")]
    nodes = [("", "Relu"), ("", "Det"), ("pool", "MaxPool")]
    explanation = rtx.orchestra_explain_placement(
        Plan(settings=Settings(), model=MODEL, host=HOST, translation=None),
        tuple(Node(name=name, operator=operator, provider=CPU_PROVIDER) for name, operator in nodes),
        tuple(LogLine(level="error", text=text) for text in texts),
    )
    det, pool = explanation.reasons
    assert det.text.endswith("checkDet: the operator is not supported")
    assert pool.text.endswith("no dilations") and '["Det", "MaxPool"]' in pool.remedy
