"""Neither provider has ever run here. The strings are those that the runtime's source parses."""

import pytest

import orchestra_coreml as coreml
import orchestra_directml as directml
import orchestra_generic as generic
from orchestra._judge.placement import judge_placement
from orchestra._protocol.placement import Division, Share
from orchestra._result.session import SessionResult
from orchestra.plugin import ABSENT, Host, LogLine, ModelInfo, Plan, Settings

WINDOWS = Host(system="Windows", providers=(directml.RUNTIME_NAME,))
MAC = Host(system="Darwin", machine="arm64", providers=(coreml.RUNTIME_NAME,))


def test_each_gets_its_own_spelling_of_true():
    settings = Settings(device="GPU", options={"disable_metacommands": True, "device_id": 1})
    (entry,) = directml.orchestra_translate_options(settings).chain
    assert entry.options == {"disable_metacommands": "true", "device_id": "1"}
    (entry,) = coreml.orchestra_translate_options(Settings(options={"EnableOnSubgraphs": True})).chain
    assert entry.options == {
        "MLComputeUnits": "CPUAndNeuralEngine",
        "ModelFormat": "MLProgram",
        "EnableOnSubgraphs": "1",
        "ProfileComputePlan": "1",
    }


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"concurrency": 2}, "concurrency"),
        ({"device": "NPU"}, "device"),
        ({"options": {"device_id": 0, "performance_preference": "default"}}, "options.device_id"),
        ({"raw_options": {"fast": "1"}}, "raw_options.fast"),
    ],
)
def test_what_directml_would_crash_on_or_pass_over_is_refused(settings, key):
    assert [finding.key for finding in directml.orchestra_validate(Settings(**settings), WINDOWS)] == [key]


def test_an_intel_mac_has_no_neural_engine():
    intel = Host(system="Darwin", providers=MAC.providers)
    assert [finding.code for finding in coreml.orchestra_validate(Settings(device="NPU"), intel)] == [ABSENT]
    assert not list(coreml.orchestra_validate(Settings(device="NPU"), MAC))


def compute_plan(**costs):
    lines = ["profile function : main"]
    lines += [
        f"Operation: ios18.conv, Device Usage: <ML{device}ComputeDevice: 0x6>, Estimated Cost: {cost}"
        for device, cost in costs.items()
    ]
    return [LogLine(level="info", text=text) for text in lines]


@pytest.mark.parametrize(
    ("log", "cpu_nodes", "said"),
    [
        (compute_plan(NeuralEngine=0.9, CPU=0.1), "auto", []),
        (compute_plan(NeuralEngine=0.9, CPU=0.1), "5%", [("cpu_nodes", "error")]),
        (compute_plan(NeuralEngine=0.9, CPU=0.1), "forbid", [("cpu_nodes", "error")]),
        (compute_plan(NeuralEngine=0.2, CPU=0.8), "auto", [("cpu_nodes", "error")]),
        (compute_plan(NeuralEngine=1) + compute_plan(CPU=1), "auto", [("nodes_unknown", "warning")]),
        ([], "auto", [("nodes_unknown", "warning")]),
    ],
)
def test_core_mls_own_work_on_the_cpu_counts_as_the_cpus(log, cpu_nodes, said):
    plan = Plan(settings=Settings(device="NPU"), model=ModelInfo(), host=MAC, translation=None)
    explanation = coreml.orchestra_explain_placement(plan, tuple(log))
    whole = Division(provider=Share.exactly(1), cpu=Share.exactly(0), partitions=1)
    name = coreml.RUNTIME_NAME
    session = SessionResult(model="m", provider="coreml", chain=[{"name": name}], nodes={name: 3})
    division = whole.with_hidden_cpu(explanation.cpu_share)
    findings = judge_placement(session, cpu_nodes, division, explanation.unproved)
    assert [(finding.code, finding.severity) for finding in findings] == said


def test_generic_is_no_way_round_either():
    settings = Settings(options={"name": directml.RUNTIME_NAME}, concurrency=2)
    assert [finding.key for finding in generic.orchestra_validate(settings, WINDOWS)] == ["concurrency"]
    settings = Settings(options={"name": coreml.RUNTIME_NAME})
    translation = generic.orchestra_translate_options(settings, ModelInfo(), MAC)
    plan = Plan(settings=settings, model=ModelInfo(), host=MAC, translation=translation)
    assert 'provider = "coreml"' in generic.orchestra_explain_placement(plan).unproved
