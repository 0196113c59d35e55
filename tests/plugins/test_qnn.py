from dataclasses import replace

import pytest

import orchestra_qnn as qnn
from orchestra.plugin import ABSENT, Device, Host, ModelInfo, Settings

NAME = "QNNExecutionProvider"
DESKTOP = Host(devices=(Device(provider=NAME, type="CPU"),))
SNAPDRAGON = Host(
    system="Windows",
    machine="ARM64",
    devices=tuple(Device(provider=NAME, type=kind) for kind in ("CPU", "GPU", "NPU")),
)


def refusals(host, **settings):
    findings = qnn.orchestra_validate(Settings(**settings), ModelInfo(), host)
    return [(finding.code, finding.key) for finding in findings if finding.severity == "error"]


@pytest.mark.parametrize(
    ("host", "device", "options", "listed", "strings", "precision"),
    [
        (SNAPDRAGON, "NPU", {"vtcm_mb": 8}, "NPU", {"backend_type": "htp", "vtcm_mb": "8"}, "fp16"),
        (
            SNAPDRAGON,
            "NPU",
            {"htp_bf16_enable": True, "soc_model": 88},
            "NPU",
            {"backend_type": "htp", "htp_bf16_enable": "1", "soc_model": "88"},
            "bf16",
        ),
        (SNAPDRAGON, "GPU", {}, "GPU", {"backend_type": "gpu"}, "fp32"),
        (DESKTOP, "SIMULATOR", {}, "CPU", {"backend_type": "htp", "soc_model": "SM8650"}, "fp16"),
    ],
)
def test_each_device_gets_its_backend(host, device, options, listed, strings, precision):
    assert refusals(host, device=device, options=options) == []
    translation = qnn.orchestra_translate_options(Settings(device=device, options=options), host)
    (entry,) = translation.chain
    assert (entry.devices[0].type, entry.options, translation.precision) == (listed, strings, precision)
    assert translation.simulated == (device == "SIMULATOR")
    assert translation.function_bits == (None if device == "GPU" else 8)


def test_the_listed_cpu_is_never_taken_for_an_npu_nor_a_snapdragons_for_the_simulator():
    assert refusals(DESKTOP, device="NPU") == [(ABSENT, "device")]
    assert refusals(replace(SNAPDRAGON, system="Linux", machine="aarch64"), device="SIMULATOR") == [
        (ABSENT, "device")
    ]


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"memory": "pinned"}, "memory"),
        ({"device": "NPU.1"}, "device"),
        ({"options": {"backend_type": "cpu"}}, "options.backend_type"),
        ({"raw_options": {"backend_path": "QnnCpu.dll"}}, "raw_options.backend_path"),
        (
            {"session_config": {"ep.qnnexecutionprovider.soc_model": "60"}},
            "session_config.ep.qnnexecutionprovider.soc_model",
        ),
        ({"options": {"soc_model": "60,88"}}, "options.soc_model"),
        ({"options": {"soc_model": True}}, "options.soc_model"),
        ({"options": {"soc_model": "X1E80100"}}, "options.soc_model"),
        ({"options": {"soc_model": "60,0"}, "cross_compile": True}, "options.soc_model"),
        ({"options": {"htp_bf16_enable": True}}, "options.htp_bf16_enable"),
        ({"options": {"htp_bf16_enable": True, "soc_model": "sm8650"}}, "options.htp_bf16_enable"),
        ({"cross_compile": True}, "options.soc_model"),
        ({"device": "GPU", "options": {"vtcm_mb": 8}}, "options.vtcm_mb"),
        ({"options": {"profiling_level": "basic"}}, "options.profiling_level"),
    ],
)
def test_what_the_provider_would_pass_over_is_refused(settings, key):
    assert [found for _, found in refusals(SNAPDRAGON, **{"device": "NPU", **settings})] == [key]


@pytest.mark.parametrize("options", [{"soc_model": "SM8350"}, {"htp_arch": 73}])
def test_a_float_model_that_is_simulated_in_fp32_proves_nothing(options):
    def codes(*operators):
        model = ModelInfo(operators=dict.fromkeys(operators, 1))
        findings = qnn.orchestra_validate(Settings(device="SIMULATOR", options=options), model, DESKTOP)
        return [finding.code for finding in findings]

    assert (codes("Conv"), codes("Conv", "QuantizeLinear")) == (["fp32_simulated"], [])


def test_sessions_on_one_simulator_must_agree_on_the_chip_however_it_is_spelt():
    def chip(**options):
        return qnn.rules.process_wide(Settings(device="SIMULATOR", options=options))

    assert chip() == chip(soc_model=57) == chip(soc_model="sm8650") != chip(soc_model=60)
