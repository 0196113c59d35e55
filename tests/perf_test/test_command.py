import re
import shlex
import signal
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

from rig.compiler import compile_provider
from rig.fixtures import or_skip
from support import SQUARE

NUMBER = r"[0-9.e+-]+"
SUMMARY = rf"""Session creation time cost: {NUMBER} s
First inference time cost: \d+ ms
Total inference time cost: {NUMBER} s
Total inference requests: (\d+)
Average inference time cost total: \d+\.\d{{6}} ms
Total inference run time: {NUMBER} s
Number of inferences per second: {NUMBER}[ ]
Avg CPU usage: -?\d+ %
Peak working set size: \d+ bytes
"""
REPEATED = r"Avg CPU usage:-?\d+\nPeak working set size:\d+\nRuns:\1\n"
LATENCIES = "".join(f"{n} Latency: {NUMBER} s\n" for n in ("Min", "Max", "P50", "P90", "P95", "P99", "P999"))
IMAGES = "(float[batch,3,H,W] input) => (float[batch,3,H,W] y) { y = Relu(input) }"
LINES = [
    '-e openvino -m duration -t 30 -o 0 -C "session.disable_cpu_ep_fallback|1" -I -f "batch:100" '
    '-i "device_type|NPU device_memory_name|OpenVINO_RT_NPU" model.onnx',
    '-e openvino -t 30 -I -i "device_type|NPU device_memory_name|OpenVINO_RT_NPU '
    'reshape_input|input[5,3,224,224]" model.onnx',
    '-e openvino -m times -r 1 -v -i "device_type|NPU" -C "ep.context_file_path| " -I model_ctx.onnx',
]


@pytest.fixture
def perf_test(project):
    project.model()
    return lambda line: project.orchestra("perf-test", *shlex.split(line))


def test_an_undecided_check_keeps_the_old_tools_status(project):
    model = project.model("(float[4] x) => (float[4] y) { a = Abs(x) n = Neg(a) y = Log(n) }")
    assert "could not be checked" in project.orchestra("perf-test", "-I", "-r", "5", model).expect(0).stderr


@pytest.fixture
def plugin(project, test_provider_library):
    project.model(SQUARE, "square.onnx")
    return f"--plugin_ep_libs 'Mine|{test_provider_library}' -I square.onnx"


def save_data_set(folder, **tensors):
    folder.mkdir()
    for name, values in tensors.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(np.array(values, np.float32)), folder / f"{name}_0.pb")


def test_stdout_has_the_nineteen_lines_and_no_folder_is_left(project, perf_test):
    done = perf_test("-I -m times -r 10 -c 2 model.onnx").expect(0)
    assert re.fullmatch(SUMMARY + REPEATED + LATENCIES, done.stdout)[1] == "10"
    assert [path.name for path in project.folder.iterdir()] == ["model.onnx"]


def test_the_result_file_gains_a_row_for_each_request_in_order(project, perf_test):
    (project.folder / "out.csv").write_text("kept,0.5,1024,50,0\n", encoding="utf-8")
    done = perf_test("-I -r 20 -s -v --data_shape x:[1,4][200000,4] model.onnx out.csv").expect(0)
    kept, *lines = (project.folder / "out.csv").read_text(encoding="utf-8").splitlines()
    names, seconds, _, _, indices = zip(*(line.split(",") for line in lines[:20]), strict=True)
    assert (kept, set(names), list(map(int, indices))) == ("kept,0.5,1024,50,0", {"."}, list(range(20)))
    assert re.findall(r"iteration:\d+,time_cost_submission:.*,time_cost_total:(.*)", done.stdout) == [
        *seconds
    ]
    assert f"P50 Latency: {sorted(seconds, key=float)[10]} s" in lines
    assert re.search(SUMMARY + LATENCIES + "\nLatency per shape group:\n", done.stdout)
    large = f"{1000 * min(map(float, seconds[1::2])):.3g}"
    found = re.search(r"2\. x:\[200000,4\]\n +Iterations: 10\n.*\n +Min Latency: (.*) ms", done.stdout)
    assert float(found[1]) == pytest.approx(float(large), rel=0.01)
    assert "onnxruntime]" in done.stderr


@pytest.mark.slow
def test_the_emitted_config_runs(project, perf_test):
    done = perf_test("-I -r 5 -f N:3 -o 1 -x 1 -Z model.onnx --emit-config").expect(0)
    (project.folder / "emitted.toml").write_text(done.stdout, encoding="utf-8")
    session = project.orchestra("run", "emitted.toml", "--json").expect(0).session
    assert (session["requests"], session["tensors"]["x"]["shape"]) == (5, [3, 4])


@pytest.mark.slow
def test_an_unknown_dimension_is_refused_and_not_announced(perf_test):
    done = perf_test("-I -f M:3 model.onnx").expect(2)
    assert done.stdout == ""
    assert '-f M: the model has no dimension named "M"' in done.stderr


@pytest.mark.slow
def test_recorded_outputs_are_compared(project, perf_test):
    save_data_set(project.folder / "any_name", input=[[1, 2, 3, 4]], output=[[1, 2, 3, 5]])
    assert 'the output "y" was wrong' in perf_test("-r 5 model.onnx").expect(1).stderr


def test_a_session_can_be_created_and_saved_with_no_input(project, perf_test):
    model = onnx.load(project.folder / "model.onnx")
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.save(model, project.folder / "model.onnx")
    done = perf_test("-n -F DATA_BATCH:6 -u saved.onnx -p trace model.onnx").expect(0)
    announced = "Overriding dimension with denotation, DATA_BATCH, to 6"
    assert re.fullmatch(f"{announced}\n\nSession creation time cost: {NUMBER} s\n", done.stdout)
    saved = onnx.load(project.folder / "saved.onnx")
    assert saved.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 6
    assert len(list(project.folder.glob("trace_*.json"))) == 1


def test_options_bypass_the_usual_parser(perf_test):
    done = perf_test("--json model.onnx").expect(2)
    assert (done.stdout, "there is no option --json" in done.stderr) == ("", True)
    assert "--plugin_ep_libs" in perf_test("--help").expect(0).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("model.onnx", "Add -I"),
        ("-I absent.onnx", "absent.onnx"),
        ("-I -e dnnl model.onnx", "built without DnnlExecutionProvider"),
        ("-I -R absent.so model.onnx", "-R: there is no library"),
        ("-I -u model.onnx model.onnx", "would overwrite the model"),
        ("-I --plugin_ep_libs p|model.onnx --plugin_eps P model.onnx", "does not load"),
        ("-I --plugin_eps OpenVINOExecutionProvider model.onnx", "no provider named"),
        ("-I -e openvino -i nonsense|1 model.onnx", 'no option named "nonsense"'),
    ],
)
def test_nothing_is_measured_in_place_of_what_was_asked(perf_test, line, said):
    done = perf_test(line).expect(2)
    assert (done.stdout, said in done.stderr) == ("", True), done.stderr


@pytest.mark.slow
def test_a_result_file_that_cannot_be_written_exits_2_with_every_line_printed(perf_test):
    done = perf_test("-I -r 3 model.onnx absent/out.csv").expect(2)
    assert re.fullmatch(SUMMARY + REPEATED + LATENCIES, done.stdout)


@pytest.mark.slow
def test_two_lanes_survive_a_dynamic_model_ten_times_out_of_ten(perf_test):
    for _ in range(10):
        assert "Runs:20000\n" in perf_test("-I -c 2 -r 20000 model.onnx").expect(0).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "status"), [("fail_after|50", 1), ("fail_every|99", 1), ("crash_after|50", 3)]
)
def test_a_failed_request_ends_the_run_with_no_figures(project, perf_test, plugin, fault, status):
    done = perf_test(f"{plugin} --plugin_eps Mine -i {fault} -c 2 out.csv").expect(status)
    assert done.stdout.splitlines()[1].startswith("Run failed:")
    assert "Latency" not in done.stdout
    assert not (project.folder / "out.csv").exists()


@pytest.mark.slow
def test_a_plugins_device_is_listed_and_chosen(perf_test, plugin):
    listed = perf_test(f"{plugin} --list_ep_devices").expect(0).stdout
    assert "===== device id 1 ======\nname: Mine\nvendor: " in listed
    done = perf_test(f"{plugin} --select_ep_devices 1 -g -r 5 -i delay_us|2000").expect(0)
    assert done.stdout.startswith("[Plugin EP] EP Device [Index: 1, Name: Mine, Type: ")
    assert float(re.search("Min Latency: (.*) s", done.stdout)[1]) >= 0.002
    assert "unchecked" in done.stderr


@pytest.mark.slow
def test_a_built_in_provider_with_no_plugin_reaches_the_runtime(project):
    # The stock wheel's only other provider takes no node, which proves that it was in the session.
    done = project.run(provider="generic", options={"name": "AzureExecutionProvider"}).expect(1)
    assert "options unchecked" in done.said("no_plugin")
    assert done.session["nodes"] == {"AzureExecutionProvider": 0, "CPUExecutionProvider": 1}


@pytest.mark.slow
def test_custom_operators_reach_the_session_and_its_reference(project, perf_test):
    or_skip(compile_provider, project.folder / "double.so", Path(__file__).with_name("double_op.c"))
    header = '<ir_version: 10, opset_import: ["" : 17, "test" : 1]>'
    model = onnx.parser.parse_model(header + "g (float[4] x) => (float[4] y) { y = test.Double(x) }")
    onnx.save(model, project.folder / "custom.onnx")
    perf_test("-I -r 5 custom.onnx").expect(1)
    assert "could not be checked" not in perf_test("-I -r 5 -R double.so custom.onnx").expect(0).stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_keeps_what_was_measured(project, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with project.start("perf-test", "-I", project.model()) as process:
        while process.poll() is None and not list(tmp_path.glob("orchestra-*/samples")):
            time.sleep(0.1)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate(timeout=60)
    assert process.returncode == 130
    assert re.fullmatch(SUMMARY + REPEATED + LATENCIES, stdout)
    assert not list(tmp_path.glob("orchestra-*"))


@pytest.mark.slow
@pytest.mark.parametrize("line", LINES)
def test_openvino_lines_run_on_the_cpu_and_name_a_missing_npu(project, perf_test, openvino, line):
    project.model(IMAGES)
    for _ in range(2 * ("model_ctx" in line)):
        compiled = perf_test(
            "-e openvino -I -f 'batch:2 H:8 W:8' --compile_ep_context --compile_only model.onnx"
        )
        assert compiled.expect(0).stdout.endswith("Model compiled successfully to model_ctx.onnx\n")
    line = line.replace("-t 30", "-t 1")
    assert re.search(SUMMARY + REPEATED + LATENCIES, perf_test(line.replace("NPU", "CPU")).expect(0).stdout)
    on_npu = perf_test(line)
    if on_npu.status == 0:
        pytest.skip("this host has an NPU")
    assert "found no NPU" in on_npu.expect(2).stderr
