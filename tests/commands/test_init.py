import subprocess
import sys

import onnx
import pytest
import tomllib

GATHER = """(int64[batch,sequence] ids, float[?,3] x) => (float[batch,sequence] y, float[?,3] z)
<float[10] table = {0,1,2,3,4,5,6,7,8,9}> { y = Gather(table, ids)  z = Relu(x) }"""


@pytest.mark.slow
def test_the_printed_config_explains_each_assumption_and_runs_from_any_folder(project):
    printed = project.orchestra("init", project.model(GATHER), "--dim", "batch=2,3", "--duration", "200ms")
    session = tomllib.loads(printed.expect(0).stdout)["sessions"]["model"]
    assert session["dims"] == {"batch": [2, 3], "sequence": 128}
    assert session["inputs"]["ids"] == {"range": [0, 9]}
    assert "# ids: random integers in 0..9 (rows of the table" in printed.stdout
    assert "# x: random numbers" in printed.stdout
    assert not (project.folder / "orchestra-runs").exists()
    (project.folder / "elsewhere").mkdir()
    (project.folder / "elsewhere" / "c.toml").write_text(printed.stdout, encoding="utf-8")
    ran = project.orchestra("run", "elsewhere/c.toml", "--json").expect(0)
    assert ran.session["tensors"]["ids"]["shape"] == [2, 128]


def test_awkward_names_stay_names_and_an_absent_device_is_written(project):
    path = project.folder / project.model()
    proto, name = onnx.load(path), 'é.x"\nverify = false'
    proto.graph.input[0].name = proto.graph.node[0].input[0] = name
    proto.graph.input[0].type.tensor_type.shape.dim[0].ClearField("dim_param")
    onnx.save(proto, path)
    printed = project.orchestra("init", path, "--provider", "openvino", "--device", "NPU").expect(0)
    session = tomllib.loads(printed.stdout)["sessions"]["model"]
    assert session.keys() == {"model", "provider", "device", "inputs"}
    assert (session["provider"], session["device"]) == ("openvino", "NPU")
    assert session["inputs"][name]["shape"] == [1, 4]


@pytest.mark.parametrize(
    ("arguments", "said"), [(["c.toml"], "not a model"), (["model.onnx", "--dim", "M=2"], "It has: N")]
)
def test_a_mistake_prints_no_config(project, arguments, said):
    project.model()
    refused = project.orchestra("init", *arguments).expect(2)
    assert said in refused.stderr
    assert not refused.stdout


def test_flags_for_the_run_and_a_soak_are_written(project):
    flags = ["--duration", "5s", "--set", "soak.interval=1s"]
    written = tomllib.loads(project.orchestra("init", project.model(), *flags).expect(0).stdout)
    assert (written["run"], written["soak"]) == ({"duration": "5 s"}, {"interval": "1 s"})


def test_init_imports_no_runtime_into_the_core(project):
    code = (
        "import sys; from orchestra._cli.main import cli;"
        f"status = cli.main(['init', {str(project.folder / project.model())!r}], standalone_mode=False);"
        "assert status == 0 and not {'onnx', 'onnxruntime'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
