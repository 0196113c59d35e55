import numpy as np
import onnxruntime
import pytest

from orchestra._base.findings import RefusedError
from orchestra._base.secrets import Secrets
from orchestra._config.schema import SessionConfig
from orchestra._data.convert import write_data_set
from orchestra._engine.settings import make_candidate
from orchestra._graph.model import read_model
from orchestra._planning.session import plan_session
from orchestra._protocol.sessions import Described, Opened
from orchestra._providers.discovery import find_plugin
from orchestra._providers.provider import load_provider
from orchestra.plugin import Host

X = np.ones((3, 4), np.float32)


def plan(model, **keys):
    config = SessionConfig(model=model.info.path, **keys)
    plugin = find_plugin(config.provider)
    described = Described(plugin=plugin, info=load_provider(plugin).info)
    request = make_candidate("s", config, described, ".", Secrets()).request
    return plan_session(model, config, request, Opened(host=Host(assumed=True)))[0]


def warnings(model, **keys):
    return [(each.code, each.key) for each in plan(model, **keys).findings if each.severity == "warning"]


def refused(model, **keys):
    with pytest.raises(RefusedError) as caught:
        plan(model, **keys)
    return [(each.code, each.key) for each in caught.value.findings]


@pytest.fixture
def recorded(tmp_path):
    np.savez(tmp_path / "set.npz", x=X, y=X)
    return str(tmp_path / "set.npz")


@pytest.mark.parametrize(
    "keys",
    [
        {"verify": {"against": "other"}},
        {"verify": {"inputs": {"x": {"value": 1}}}},
    ],
)
def test_data_that_is_passed_over_gets_a_warning(relu, recorded, keys):
    assert warnings(relu, data=recorded) == []
    assert warnings(relu, data=recorded, **keys) == [("not_used", "data")]


@pytest.fixture
def sets(relu, tmp_path):
    write_data_set(tmp_path / "sets/test_data_set_0", relu.proto, {"x": X}, {})
    return tmp_path / "sets"


@pytest.mark.parametrize("name", ["more.npy", "sample_1/x.npy", "test_data_set_0/output_0.npy"])
def test_data_left_out_of_a_folder_is_refused(relu, sets, name):
    (sets / name).parent.mkdir(exist_ok=True)
    np.save(sets / name, X)
    assert refused(relu, data=str(sets)) == [("data_unused", "data")]
    if "output" not in name:
        assert warnings(relu, data=[str(sets), str(sets / name)]) == []


def test_hidden_files_and_letter_case_do_not_matter_in_a_data_folder(relu, sets):
    folder = sets / "test_data_set_0"
    (folder / "input_0.pb").rename(folder / "Input_0.PB")
    (folder / "._Input_0.PB").write_bytes(b"\0\5")
    assert warnings(relu, data=str(sets)) == []


def test_recorded_output_is_never_fed_as_an_input(relu, tmp_path):
    for name in ("input_0.npy", "output_0.npy"):
        np.save(tmp_path / name, X)
    assert refused(relu, data=str(tmp_path)) == [("data_names", "data")]


def test_check_on_generated_inputs_is_synthetic_though_the_timed_ones_are_real(relu, recorded):
    assert not plan(relu, data=recorded).synthetic
    assert plan(relu, data=recorded, verify={"inputs": {"x": {"range": [0, 1]}}}).synthetic


def test_plan_refuses_the_inputs_that_a_run_would(relu, tmp_path):
    assert refused(relu, verify={"inputs": {"q": {"value": 1}}}) == [("unknown_input", "verify.inputs.q")]
    np.save(path := tmp_path / "x.npy", X)
    path.write_bytes(path.read_bytes()[:-1])
    assert refused(relu, data=str(path)) == [("data_unreadable", "data")]


def test_inputs_that_are_all_empty_get_a_warning(relu):
    assert warnings(relu, dims={"N": [0, 1]}) == [("empty_inputs", "")]


def test_setting_for_another_provider_gets_a_warning(relu):
    entry, threads = "ep.openvinoexecutionprovider.enable_causallm", {"intra_op_num_threads": 1}
    keys = {"session_config": {entry: "false"}, "session_options": threads}
    assert warnings(relu, **keys) == [("not_used", f"session_config.{entry}")]
    assert warnings(relu, provider="openvino", **keys) == [
        ("not_used", "session_options.intra_op_num_threads")
    ]


def test_cpu_provider_has_no_numbered_device(relu):
    assert refused(relu, device="CPU.7") == [("unknown_device", "device")]


def test_optimised_model_needs_a_folder_and_never_replaces_the_original(relu, tmp_path):
    for path, code in ((relu.info.path, "conflict"), (tmp_path / "no/a.onnx", "folder_missing")):
        [found] = refused(relu, session_options={"optimized_model_filepath": str(path)})
        assert found == (code, "session_options.optimized_model_filepath")


def test_ort_format_keeps_its_dimensions_and_cannot_prove_its_placement(relu, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(relu.info.path, options)
    model = read_model(tmp_path / "m.ort")
    planned = plan(model, dims={"N": 3})
    assert (planned.plan.settings.fixed_dims, planned.tensors["x"].shape) == ({}, [3, 4])
    assert refused(model, provider="openvino") == [("placement_unknown", "model")]


def test_path_that_the_runtime_cannot_open_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="not UTF-8"):
        read_model(tmp_path / "caf\udce9.onnx")


def test_openvino_refuses_options_that_it_would_pass_over(relu):
    for name, value in (("cache_dir", f"{relu.info.path}/cache"), ("reshape_input", {})):
        [(_, key)] = refused(relu, provider="openvino", options={name: value})
        assert key == f"options.{name}"
