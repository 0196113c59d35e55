"""The rig does what it claims, judged by plain ONNX Runtime in a child process."""

import os
import signal
import subprocess
import sys
import textwrap

import onnx.parser
import pytest

pytestmark = pytest.mark.slow

SQUARE = "g (float[N, 2] x) => (float[N, 2] y) { y = Mul(x, x) }"
SCALE = "g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {10, 100}> { t = Mul(w, x) y = Mul(t, x) }"
MATMUL = "g (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, x) }"
SQUARED = "[[1.0, 4.0], [9.0, 16.0]]"
MATMUL_RESULT = "[[7.0, 10.0], [15.0, 22.0]]"

PRELUDE = """
import ctypes, os, sys
import numpy as np
import onnxruntime as ort

x = np.array([[1, 2], [3, 4]], np.float32)

def register(name, library):
    ort.register_execution_provider_library(name, library)
    return next(device for device in ort.get_ep_devices() if device.ep_name == name)

def options_for(device, **switches):
    options = ort.SessionOptions()
    options.add_provider_for_devices([device], {key: str(value) for key, value in switches.items()})
    return options

def load(options, model="model.onnx", **arguments):
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return ort.InferenceSession(model, options, enable_fallback=0, **arguments)

def ask(session):
    try:
        return session.run(None, {"x": x})[0].tolist()
    except Exception as error:
        return "planted" if "planted failure" in str(error) else error
"""


@pytest.fixture
def probe(tmp_path):
    """Run a script beside `model.onnx`, and give the lines that it printed."""

    def run(script, model=SQUARE, python=sys.executable, status=0, timeout_s=120, **environment):
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {model}'),
            tmp_path / "model.onnx",
        )
        done = subprocess.run(
            [python, "-c", PRELUDE + textwrap.dedent(script)],
            cwd=tmp_path,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            encoding="utf-8",
            timeout=timeout_s,
        )
        assert done.returncode == status, done.stderr
        return done.stdout.splitlines()

    return run


@pytest.fixture
def on_provider(probe, test_provider_library):
    """Like `probe`, with the test provider as `device`."""

    def run(script, **arguments):
        registration = f"device = register('Rig', {str(test_provider_library)!r})\n"
        return probe(registration + textwrap.dedent(script), **arguments)

    return run


def lines_of(path):
    return path.read_text(encoding="utf-8").splitlines()


def test_openvino_plugin_runs_shares_memory_and_compiles(openvino, probe):
    script = """
        import onnxruntime_ep_openvino as plugin
        device = register(plugin.get_ep_name(), plugin.get_library_path())
        flags = ort.OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED
        ort.ModelCompiler(options_for(device), "model.onnx", flags=flags).compile_to_file("context.onnx")
        print(device.memory_info(ort.OrtDeviceMemoryType.HOST_ACCESSIBLE).name)
        print(ask(load(options_for(device))))
        print(ask(load(options_for(device), "context.onnx")))
    """
    assert probe(script, MATMUL) == ["OpenVINO_shared_CPU", MATMUL_RESULT, MATMUL_RESULT]


def test_built_in_openvino_runs_on_this_cpu(openvino_python, probe):
    script = """
        options = ort.SessionOptions()
        options.add_provider("OpenVINOExecutionProvider", {"device_type": "CPU"})
        print(ask(load(options)))
    """
    assert probe(script, MATMUL, openvino_python) == [MATMUL_RESULT]


def test_provider_loads_in_the_oldest_runtime(on_provider, old_python):
    script = "print(ort.__version__, ask(load(options_for(device))))"
    assert on_provider(script, python=old_python) == [f"1.23.2 {SQUARED}"]


def test_provider_broadcasts_constants_and_counts_requests_not_nodes(on_provider):
    script = "session = load(options_for(device, fail_after=1)); print(ask(session), ask(session))"
    assert on_provider(script, model=SCALE) == ["[[10.0, 400.0], [90.0, 1600.0]] planted"]


def test_device_memory_is_readable_only_through_a_copy(on_provider, tmp_path):
    script = """
        session = load(options_for(device, trace_file="trace", echo_file="echo"))
        memory = device.memory_info(ort.OrtDeviceMemoryType.HOST_ACCESSIBLE)
        pinned = ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32, memory_info=memory)
        ctypes.memmove(pinned.data_ptr(), x.ctypes.data, x.nbytes)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", pinned)
        binding.bind_output("y", "cuda")
        session.run_with_iobinding(binding)
        print(ctypes.string_at(binding.get_outputs()[0].data_ptr(), x.nbytes) == (x * x).tobytes())
        print(binding.copy_outputs_to_cpu()[0].tolist())
    """
    assert on_provider(script) == ["False", SQUARED]
    events = {"alloc pinned 16", "compute pinned pinned device", "copy device host 16", "session_release"}
    assert events <= set(lines_of(tmp_path / "trace"))
    assert {"ep.rig.echo_file=echo", "session.disable_cpu_ep_fallback=1"} <= set(lines_of(tmp_path / "echo"))


def test_planted_faults_spare_the_requests_before_them(on_provider):
    script = """
        for switches in (
            dict(corrupt_after=1),
            dict(corrupt_after=1, corrupt_value="nan"),
            dict(fail_every=2),
            dict(crash_after=0, after_s=3600),
        ):
            session = load(options_for(device, **switches))
            print(ask(session), ask(session))
    """
    seconds = ["[[2.0, 5.0], [10.0, 17.0]]", "[[nan, nan], [nan, nan]]", "planted", SQUARED]
    assert on_provider(script) == [f"{SQUARED} {second}" for second in seconds]


def test_unwritten_output_keeps_what_the_buffer_held(on_provider):
    script = """
        for switch in "skip_output", "first_row_only":
            session = load(options_for(device, **{switch: True}))
            y = np.full_like(x, -1)
            binding = session.io_binding()
            binding.bind_cpu_input("x", x)
            binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.ctypes.data)
            session.run_with_iobinding(binding)
            print(y.ravel().tolist())
    """
    assert on_provider(script) == ["[-1.0, -1.0, -1.0, -1.0]", "[1.0, 4.0, -1.0, -1.0]"]


def test_leaks_show_in_the_process(on_provider):
    script = """
        import psutil
        me = psutil.Process()
        session = load(options_for(device, leak_bytes=2**20, leak_fd=2, leak_thread=5))
        before = me.num_fds(), me.num_threads(), me.memory_info().rss
        for _ in range(20):
            ask(session)
        print(me.num_fds() - before[0], me.num_threads() - before[1], me.memory_info().rss - before[2])
    """
    descriptors, threads, grown_bytes = map(int, on_provider(script)[0].split())
    assert (descriptors, threads) == (10, 4)
    assert grown_bytes >= 19 * 2**20


def test_a_crash_can_be_planted_from_the_environment(on_provider):
    script = "session = load(options_for(device)); print(ask(session), flush=True); ask(session)"
    assert on_provider(script, status=-signal.SIGSEGV, TEST_EP_CRASH_AFTER=1) == [SQUARED]


@pytest.mark.parametrize("switches", ["hang_after=0", "stall_ms=3600000", "delay_us=3600000000"])
def test_a_planted_wait_holds_the_request(on_provider, switches):
    script = f"""
        import threading
        request = threading.Thread(target=ask, args=[load(options_for(device, {switches}))])
        request.start()
        request.join(0.3)
        print(request.is_alive(), flush=True)
        os._exit(0)
    """
    assert on_provider(script) == ["True"]


@pytest.mark.parametrize("provider", ["CUDAExecutionProvider", "TensorrtExecutionProvider"])
def test_real_providers_take_a_stream_from_the_stubs(gpu_python, cuda_stubs, probe, tmp_path, provider):
    script = f"""
        from cuda.bindings import driver
        driver.cuInit(0)
        _, context = driver.cuDevicePrimaryCtxRetain(driver.cuDeviceGet(0)[1])
        driver.cuCtxSetCurrent(context)
        _, stream = driver.cuStreamCreate(0)
        options = dict(user_compute_stream=str(int(stream)))
        if "Tensorrt" in {provider!r}:
            options["trt_op_types_to_exclude"] = "Mul"
        session = ort.InferenceSession("model.onnx", providers=[({provider!r}, options)], enable_fallback=0)
        print(session.get_provider_options()[{provider!r}]["user_compute_stream"])
        del session
        driver.cuStreamDestroy(stream)
    """
    (address,) = probe(script, python=gpu_python, LD_LIBRARY_PATH=cuda_stubs, STUB_TRACE="trace")
    assert {f"cuStreamCreate {address}", f"cuStreamDestroy {address}"} <= set(lines_of(tmp_path / "trace"))


def test_onnx_test_data_holds_cases_with_expected_outputs(onnx_test_data):
    assert (onnx_test_data / "node/test_mul/test_data_set_0/output_0.pb").is_file()
