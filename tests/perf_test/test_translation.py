import shlex

import pytest

from orchestra._base.findings import RefusedError
from orchestra._config.loading import from_dict
from orchestra._perf_test import devices, flags, inputs, providers, translation
from orchestra._protocol.sessions import Signature
from orchestra.plugin import Device, Tensor

INSTALLED = ("coreml", "cpu", "cuda", "generic", "openvino", "tensorrt", "vitisai")
MODEL = Signature(
    inputs=(
        Tensor(name="a", role="input", dtype="float", shape=("N", "L")),
        Tensor(name="b", role="input", dtype="int64", shape=("N", None, 3)),
    ),
    denotations={"a": ["DATA_BATCH", ""], "b": ["", "DATA_TIME", "DATA_CHANNEL"]},
    restricted=(),
    data_shapes={"one": {"a": [1, 2]}, "two": {"a": [2, 2]}, "three": {"a": [2, 2]}},
)
DEVICES = [
    Device(provider="CPUExecutionProvider", type="CPU"),
    Device(provider="P", type="GPU", index=1, registration="p", metadata={"id": "a"}),
    Device(provider="P", type="GPU", index=2, registration="p", metadata={"id": "b"}),
    Device(provider="Q", type="NPU", index=3, registration="p"),
]


def translate(line, known=()):
    command = flags.parse([*shlex.split(line), "m.onnx"])
    part = translation.session_part(command)
    if devices.uses_devices(command):
        part += devices.device_part(command, DEVICES)
    else:
        part += providers.provider_part(command, INSTALLED, known)
    part += inputs.input_part(command, MODEL, providers.reshaped_inputs(part))
    config = from_dict(
        {"run": translation.run_table(command), "sessions": {"s": part.keys}}, ".", "", "", tolerant=True
    )
    return config.sessions["s"], config.run, [finding.code for finding in (*part.findings, *config.warnings)]


def test_the_defaults_are_the_old_tools():
    session, run, codes = translate("-I")
    assert (run.duration, session.provider, session.concurrency, codes) == (600, "cpu", 1, [])
    assert (session.dims, session.inputs["b"].shapes) == ({"N": [1], "L": [1]}, [[1, 1, 3]])
    assert translate("-I -m times")[1].requests == 1000


def test_session_flags_become_attributes_and_entries():
    session, _, codes = translate(
        "-I -o 100 -A -P -x 2 -y 3 -z -Z -T 1 --spin_duration_us 0 --spin_backoff_max 99 -v"
    )
    assert (session.optimization, codes) == ("all", [])
    assert session.session_options == {
        "enable_cpu_mem_arena": False,
        "enable_mem_pattern": False,
        "execution_mode": "parallel",
        "intra_op_num_threads": 2,
        "inter_op_num_threads": 3,
        "log_severity_level": 0,
    }
    assert session.session_config == {
        "session.set_denormal_as_zero": "1",
        "session.force_spinning_stop": "1",
        "session.intra_op_thread_affinities": "1",
        "session.intra_op.spin_duration_us": "0",
        "session.intra_op.spin_backoff_max": "64",
    }
    assert translate("-I -o 0")[0].optimization == "none"


def test_openvino_options_become_device_memory_and_shapes():
    options = "device_type|NPU device_memory_name|OpenVINO_RT_NPU reshape_input|a[5,3]"
    session, _, _ = translate(f"-I -e openvino -i '{options}'")
    assert (session.device, session.memory, session.options) == ("NPU", "pinned", {"reshape_input": "a[5,3]"})
    assert (session.dims, session.inputs) == ({}, {})


@pytest.mark.parametrize(("provider", "prefix"), [("cuda", ""), ("tensorrt", "cuda_")])
def test_cuda_flags_become_options(provider, prefix):
    wanted = {f"{prefix}cudnn_conv_algo_search": "HEURISTIC", f"{prefix}do_copy_in_default_stream": False}
    session, _, _ = translate(f"-I -e {provider} -d 1 -q -g", wanted)
    assert (session.options, session.memory) == (wanted, "device")


def test_a_provider_with_no_plugin_is_named_to_the_runtime():
    assert translate("-I -e coreml -i MLComputeUnits|ALL")[0].provider == "generic"
    session, _, codes = translate("-I -e qnn -i backend_type|htp")
    assert (session.provider, session.options["name"]) == ("generic", "QNNExecutionProvider")
    assert (session.raw_options, codes) == ({"backend_type": "htp"}, ["unchecked_option"])


def test_denotations_fix_named_dimensions_and_size_the_others():
    session, _, codes = translate("-I -F 'data_batch:6 DATA_TIME:7'")
    assert (session.dims["N"], session.inputs["b"].shapes, codes) == (6, [[6, 7, 3]], ["not_fixed"])


def test_an_input_left_out_of_the_shapes_follows_the_dimensions_it_shares():
    session, _, codes = translate("-I --data_shape a:[2,8][4,8]")
    assert (session.inputs["b"].shapes, codes) == ([[2, 1, 3], [4, 1, 3]], ["assumed"])


def test_shapes_select_the_first_data_set_that_has_them():
    session, _, _ = translate("--data_shape a:[2,2][1,2]")
    assert [path[-3:] for path in session.data] == ["two", "one"]


def test_a_negative_seed_gives_zeros():
    assert [each.value for each in translate("-I -S -1")[0].inputs.values()] == [0, 0]


@pytest.mark.parametrize("choice", ["--select_ep_devices 2", "--filter_ep_devices id|b"])
def test_a_plugins_device_is_told_from_its_twin(choice):
    session, _, _ = translate(f"-I --plugin_ep_libs p|lib.so {choice} --plugin_ep_options k|v")
    assert (session.device, session.raw_options) == ("P,GPU,id=b", {"k": "v"})


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("-C nothing.like.it|1", "unknown_entry"),
        ("-C session.disable_prepackin|1", "misspelt_key"),
        ("-C 'ep.context_file_path| '", "empty_value"),
        ("-i malformed", "no_effect"),
        ("-q", "no_effect"),
        ("-e vitisai -i new|1", "unchecked_option"),
        ("--plugin_ep_libs p|lib.so --plugin_eps P", "first_device"),
    ],
)
def test_a_silent_mistake_gets_a_warning(line, code):
    assert translate(f"-I {line}")[2] == [code]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("-I -e opnvino", 'Did you mean "openvino"'),
        ("-I -F DATA_BACH:2", 'Did you mean "DATA_BATCH"'),
        ("-I -F DATA_CHANNEL:4", "is 3"),
        ("-I -f N:2 -F DATA_BATCH:3", "is 2"),
        ("-I --data_shape c:[1]", 'no input named "c"'),
        ("--data_shape a:[9,9]", "no test data has the shapes a:[9,9]"),
        ("-I -D -C session.intra_op.allow_spinning|1", "another value"),
        ("-I -e cuda -d 1 -i cudnn_conv_algo_search|DEFAULT", "and so does -i"),
        ("-I -p absent/trace", "there is no folder"),
        ("-I --plugin_eps R", 'no provider named "R"'),
        ("-I --plugin_ep_libs p|lib.so", "no device is chosen"),
        ("-I --plugin_ep_libs p|lib.so --plugin_eps P;Q", "several devices"),
        ("-I --plugin_ep_libs p|lib.so --plugin_eps Q -i a|1;b|2", "would reach no provider"),
        ("-I --select_ep_devices 9", "no device matches 9"),
    ],
)
def test_what_cannot_be_honoured_is_refused(line, said):
    with pytest.raises(RefusedError) as error:
        translate(line)
    assert said in str(error.value)
