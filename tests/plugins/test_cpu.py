import pytest

import orchestra_cpu as cpu
from orchestra.plugin import Settings, Tensor

TENSORS = (
    Tensor(name="x", role="input", dtype="float", shape=(5, 4)),
    Tensor(name="fixed", role="output", dtype="float", shape=(5, 4)),
    Tensor(name="found", role="output", dtype="int64", shape=(2, None)),
)


def test_chain_is_the_cpu_provider_alone_and_cannot_compile():
    translation = cpu.orchestra_translate_options()
    assert [(entry.name, entry.options) for entry in translation.chain] == [("CPUExecutionProvider", {})]
    assert translation.compile is None


def test_only_static_outputs_are_preallocated_in_host_memory():
    allocation = cpu.orchestra_plan_allocation(TENSORS)
    assert allocation.reads_host_memory
    assert {name: (place.memory, place.preallocate) for name, place in allocation.outputs.items()} == {
        "fixed": ("host", True),
        "found": ("host", False),
    }


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (Settings(), []),
        (Settings(memory="pinned"), [("info", "memory")]),
        (Settings(memory="device"), [("info", "memory")]),
        (Settings(raw_options={"fast": "1"}), [("error", "raw_options.fast")]),
    ],
)
def test_what_the_cpu_provider_cannot_do_is_said(settings, expected):
    assert [(finding.severity, finding.key) for finding in cpu.orchestra_validate(settings)] == expected
