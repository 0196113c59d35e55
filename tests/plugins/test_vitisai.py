import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import orchestra_vitisai as vitisai
from orchestra._providers.options import check_options
from orchestra.plugin import ABSENT, ContextNode, Host, ModelInfo, Settings, Tensor
from orchestra_vitisai import installation
from orchestra_vitisai.installation import PHOENIX, STRIX
from support import ROOT

NAME = "VitisAIExecutionProvider"
OWN = "ep.vitisaiexecutionprovider."
X = Tensor(name="x", role="input", dtype="float", shape=(1, 4))
INT8 = ModelInfo(inputs=(X,), operators={"DequantizeLinear": 1}, opset=17)
FLOAT = replace(INT8, operators={"Relu": 1})
ASSUMED = Host(assumed=True)


def ryzen(npu=STRIX, **facts):
    return Host(providers=(NAME,), facts={"npu": npu, "driver": "amdxdna", "backend": "here", **facts})


def found(model=INT8, host=None, **settings):
    findings = vitisai.orchestra_validate(Settings(**settings), model, host or ryzen())
    return [(finding.severity, finding.code, finding.key) for finding in findings]


def strings(**settings):
    return vitisai.orchestra_translate_options(Settings(**settings), ryzen()).chain[0].options


def test_old_spellings_reach_the_provider_as_the_new_ones(tmp_path):
    written = {"cacheDir": "c", "cacheKey": "k", "encryptionKey": "a" * 64, "target": "x2", "opt_level": 3}
    options, findings = check_options(vitisai.orchestra_describe_provider(), written, str(tmp_path))
    assert not findings
    assert strings(options=options) == {
        "cache_dir": str(tmp_path / "c"),
        "cache_key": "k",
        "encryption_key": "a" * 64,
        "target": "X2",
        "opt_level": "3",
        "enable_cache_file_io_in_mem": "0",
    }


def test_disk_cache_is_on_only_when_a_cache_is_named():
    assert strings() == {}
    assert strings(raw_options={"cacheDir": "c"}) == {"enable_cache_file_io_in_mem": "0"}
    assert found(options={"cache_dir": "c", "enable_cache_file_io_in_mem": True}) == [
        ("error", "conflicting_options", "options.enable_cache_file_io_in_mem")
    ]


@given(st.dictionaries(st.text().filter(lambda key: not key.startswith(OWN)), st.text()))
def test_every_session_entry_is_forwarded_with_the_prefix(entries):
    for purpose in ("run", "compile"):
        forwarded = strings(session_config=entries, purpose=purpose)
        assert forwarded == {f"ort_session_config.{key}": value for key, value in entries.items()}


def test_the_providers_own_entries_take_no_prefix():
    assert strings(session_config={f"{OWN}target": "X2"}) == {"target": "X2"}


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"raw_options": {"ort_session_config.a": "1"}, "session_config": {"a": "2"}}, "conflicting_options"),
        ({"options": {"target": "X2"}, "session_config": {f"{OWN}target": "X1"}}, "conflicting_options"),
        ({"options": {"cache_dir": "a"}, "raw_options": {"cacheDir": "b"}}, "conflicting_options"),
        ({"options": {"session_options": 1}}, "unsupported_option"),
        ({"raw_options": {"session_options": "1"}}, "unsupported_option"),
        ({"session_config": {f"{OWN}session_options": "1"}}, "unsupported_option"),
        ({"raw_options": {"ep_context_enable": "1"}}, "ignored_option"),
        ({"raw_options": {"encryptionKey": "g" * 64}}, "bad_option"),
        ({"options": {"cache_key": "../other"}}, "bad_option"),
        ({"memory": "device"}, "unsupported_memory"),
        ({"device": "NPU.1"}, "unknown_device"),
    ],
)
def test_what_the_provider_would_ignore_or_misread_is_refused(settings, code):
    assert [finding[:2] for finding in found(**settings)] == [("error", code)]


@pytest.mark.parametrize(
    ("host", "target", "xclbin", "expected"),
    [
        (ryzen(), None, False, None),
        (ryzen(), "X1", False, None),
        (ryzen(), "X1", True, ("error", "unsupported_option", "options.xclbin")),
        (ryzen(PHOENIX), "X1", True, None),
        (ryzen(PHOENIX), "X1", False, ("error", "missing_option", "options.xclbin")),
        (ryzen(PHOENIX), None, True, ("error", "missing_option", "options.target")),
        (ASSUMED, "X1", True, None),
        (ASSUMED, None, True, ("error", "conflicting_options", "options.xclbin")),
        (ASSUMED, "X1", False, ("warning", "missing_option", "options.xclbin")),
    ],
)
def test_target_and_xclbin_must_suit_the_npu(tmp_path, host, target, xclbin, expected):
    (path := tmp_path / "4x4.xclbin").write_bytes(b"xclbin2")
    options = ({"target": target} if target else {}) | ({"xclbin": str(path)} if xclbin else {})
    assert found(host=host, options=options) == ([expected] if expected else [])


@pytest.mark.parametrize("table", ["options", "raw_options"])
@pytest.mark.parametrize("content", [None, b"", b"{", b"[]", "{}".encode("utf-16")])
def test_config_file_that_would_abort_the_process_is_refused(tmp_path, table, content):
    path = tmp_path / "config.json"
    if content is not None:
        path.write_bytes(content)
    assert found(**{table: {"config_file": str(path)}}) == [("error", "bad_file", f"{table}.config_file")]


def test_config_file_is_read_for_what_overrides_or_is_unknown(tmp_path):
    (xclbin := tmp_path / "4x4.xclbin").write_bytes(b"xclbin2")
    content = {"xclbin": "other.xclbin", "vaiml_config": {"optimize_level": 9}}
    (config := tmp_path / "config.json").write_text(json.dumps(content), encoding="utf-8")
    options = {"config_file": str(config), "xclbin": str(xclbin), "target": "X1"}
    assert found(host=ASSUMED, options=options) == [
        ("warning", "unknown_value", "options.config_file"),
        ("error", "conflicting_options", "options.xclbin"),
    ]
    assert found(options={"cache_dir": str(config / "cache")}) == [("error", "bad_file", "options.cache_dir")]


def test_what_may_stay_on_the_cpu_is_warned_of():
    model = ModelInfo(inputs=(replace(X, shape=("N", 4)),), operators={"Loop": 1}, opset=21)
    codes = [code for _, code, _ in found(model, options={"opt_level": 1})]
    assert codes == ["ignored_option", "dynamic_shape", "control_flow", "opset"]
    assert not found(replace(INT8, inputs=model.inputs), fixed_dims={"N": 1})
    assert not found(replace(model, contexts=(ContextNode(source=NAME),)))


def test_pinned_memory_is_planned_and_announced_as_host_memory():
    allocation = vitisai.orchestra_plan_allocation(Settings(memory="pinned"), (X,), ryzen())
    assert allocation.inputs["x"].memory == "host"
    assert found(FLOAT, memory="pinned") == [("info", "host_memory", "memory")]


@pytest.mark.parametrize(
    ("host", "words"),
    [
        (Host(), "Ryzen AI software"),
        (ryzen(backend="none"), "libonnxruntime_vitisai_ep.so"),
        (ryzen("none"), "no AMD NPU"),
        (ryzen(driver="none"), "amdxdna"),
    ],
)
def test_each_absence_is_explained_and_missing_files_do_not_stop_a_stand_in(host, words):
    (finding,) = vitisai.orchestra_validate(Settings(options={"xclbin": "nowhere"}), INT8, host)
    assert finding.code == ABSENT
    assert words in f"{finding.message} {finding.hint}"


def test_npu_is_found_by_its_pci_id(tmp_path):
    (device := tmp_path / "bus/pci/devices/npu").mkdir(parents=True)
    assert installation.linux_hardware(tmp_path) == {"npu": "none"}
    (device / "vendor").write_text("0x1022\n", encoding="utf-8")
    (device / "device").write_text("0x1502\n", encoding="utf-8")
    assert installation.linux_hardware(tmp_path) == {"npu": PHOENIX, "driver": "none"}


def test_example_is_planned_on_any_machine(project):
    planned = project.orchestra("plan", ROOT / "configs/vitisai.toml", "--assume-present", "--json").expect(0)
    options = planned.session["chain"][0]["options"]
    assert options["enable_cache_file_io_in_mem"] == "0"
    assert options["ort_session_config.session.intra_op.allow_spinning"] == "0"


def test_a_conda_environment_that_is_not_activated_gets_a_warning(tmp_path, monkeypatch):
    (tmp_path / "conda-meta").mkdir()
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    monkeypatch.setattr("platform.system", lambda: "Linux")
    for activated, findings in (
        (tmp_path / "base", [("warning", "not_activated", "python")]),
        (tmp_path, []),
    ):
        monkeypatch.setenv("CONDA_PREFIX", str(activated))
        facts = {name: text for name, text in installation.find(None).facts.items() if name == "conda"}
        assert found(host=ryzen(**facts)) == findings
