"""One lab of three unlike machines, none of which can see the client's files."""

import hashlib
import json
import shutil
import signal
import socket
import ssl
import stat
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnx
import psutil
import pytest
from PIL import Image

import orchestra
import rig
from rig.fixtures import or_skip
from rig.lab import Lab, journal, other_python, wait_until
from support import SQUARE, Outcome, Project

pytestmark = pytest.mark.slow

FEW = {"requests": 20}
SECRET = "open-sesame-7731"


@pytest.fixture(scope="module")
def lab(tmp_path_factory, test_provider_library):
    home, clients = tmp_path_factory.mktemp("lab"), tmp_path_factory.mktemp("clients")
    python, openvino = or_skip(other_python), or_skip(rig.openvino_environment)
    with Lab(home) as lab:
        lab.clients = clients
        lab.join("plain", hidden=clients, wait=False)
        lab.join("intel", hidden=clients, environment=openvino, wait=False)
        library = f"generic={test_provider_library}"
        lab.join("newer", "--library", library, python=python, hidden=clients, environment={"KEY": SECRET})
        for name in ("plain", "intel"):
            lab.hear(name, "has joined")
        yield lab


@pytest.fixture
def client(lab, project):
    return Project(Path(tempfile.mkdtemp(dir=lab.clients)))


def in_lab(lab, client, *arguments):
    return client.orchestra(*arguments, "--lab", lab.folder, "--json")


def sent_bytes(outcome):
    lines = Path(outcome.result["folder"], "log.jsonl").read_text("utf-8").splitlines()
    return sum(line["bytes"] for line in map(json.loads, lines) if line["event"] == "sending files")


def test_one_config_runs_on_every_machine_and_the_page_shows_them_side_by_side(lab, client):
    session = {"model": client.model(SQUARE), "threads": 1, "provider": "openvino", "device": "CPU"}
    session["if_missing"] = [{"provider": "generic"}, {"provider": "cpu"}]
    config = client.config(run=FEW, sessions={"s": session})
    result = in_lab(lab, client, "run", config, "--on", "all").expect(0).result
    cases = {case["machine"]: case for case in result["cases"]}
    providers = {name: case["sessions"]["s"]["provider"] for name, case in cases.items()}
    assert providers == {"intel": "openvino", "newer": "generic", "plain": "cpu"}
    assert cases["newer"]["host"]["python"] != cases["plain"]["host"]["python"]
    for case in cases.values():
        assert (case["sessions"]["s"]["requests"], case["sessions"]["s"]["verify"]["verdict"]) == (20, "pass")
        assert case["sessions"]["s"]["model"] == str(client.folder / "model.onnx")

    client.orchestra("report", result["folder"], "--out", "page.html").expect(0)
    table = (client.folder / "page.html").read_text("utf-8").partition("<table")[2].partition("</table")[0]
    for text in ("machine", "verdict", "nodes", "outputs", "p50", "intel", "openvino CPU", "cpu (stand-in)"):
        assert text in table

    Path(result["folder"], "result.json").unlink()
    assert orchestra.read_result(result["folder"]).to_dict() == result
    assert not any(map(lab.jobs, cases))


def test_a_matrix_goes_where_its_devices_are_and_unlike_machines_are_ranked_apart(lab, client):
    matrix = {"provider": ["openvino", "generic", "cuda"]}
    sessions = {
        "s": {"model": client.model(SQUARE), "profile": True, "provider": "openvino", "device": "CPU"}
    }
    outcome = in_lab(lab, client, "run", client.config(run=FEW, sessions=sessions, matrix=matrix)).expect(2)
    result, folder = outcome.result, Path(outcome.result["folder"])
    found = [(case["machine"], case["verdict"], case["rank"]) for case in result["cases"]]
    assert found == [("intel", "pass", 1), ("newer", "pass", 1), (None, "refused", None)]
    assert result["ranking"] is None and result["rankings"].keys() == {"intel", "newer"}
    best = result["rankings"]["intel"]
    assert orchestra.load_config(folder / best["config"]).sessions["s"].provider == "openvino"
    assert repr(str(client.folder / "model.onnx")) in (folder / best["python"]).read_text("utf-8")
    traces = {case["sessions"]["s"]["profile"]["trace"] for case in result["cases"][:2]}
    assert len(traces) == 2 and all(json.loads((folder / name).read_bytes()) for name in traces)


def test_weights_and_data_travel_once(lab, client):
    graph = "(float[1,2200] x) => (float[1,2200] y) { y = MatMul(x, w) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> g {graph}')
    weights = np.random.default_rng(0).standard_normal((2200, 2200), "f") / 50
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, client.folder / "größe.onnx", save_as_external_data=True, location="weights.bin")
    (client.folder / "data").mkdir()
    np.savez(client.folder / "data/one.npz", x=np.ones((1, 2200), "f"))
    (client.folder / "data/notes.txt").write_bytes(private := b"no run reads this")
    config = client.config(sessions={"s": {"model": "größe.onnx", "data": "data", "threads": 1}})
    first, second = (in_lab(lab, client, "verify", config, "--on", "plain").expect(0) for _ in range(2))
    assert not first.session["verify"]["synthetic_inputs"]
    assert sent_bytes(first) > weights.nbytes and sent_bytes(second) == 0
    assert not (lab.home / "plain/cache/lab/files" / hashlib.sha256(private).hexdigest()).exists()


def test_samples_travel_with_their_labels_and_preprocessing(lab, client):
    graph = "(float[1,3,4,4] x) => (float[1,3] y) { y = ReduceMean<axes=[2,3], keepdims=0>(x) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> g {graph}'),
        client.folder / "m.onnx",
    )
    colours = ["red", "green", "blue"]
    files = {
        "preprocessor_config.json": '{"size": 4, "do_normalize": false}',
        "classes.txt": "\n".join(colours),
        "lists/set.csv": "file_name,label\n" + "\n".join(f"../photos/{c}/1.png,{c}" for c in colours),
        "mine.py": "import numpy\ndef make(path): return numpy.full((3, 4, 4), len(path.split('/')[-2]))",
    }
    for name in (*files, *(f"photos/{colour}/1.png" for colour in colours)):
        (path := client.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in files:
            path.write_text(files[name], "utf-8")
        else:
            Image.new("RGB", (6, 6), path.parent.name).save(path)
    common = {"model": "m.onnx", "classes": "classes.txt", "threads": 1}
    sessions = {
        "table": {"data": "lists/set.csv", **common},
        "function": {"data": "photos", "preprocess": "mine.py:make", **common},
    }
    outcome = in_lab(lab, client, "verify", client.config(sessions=sessions), "--on", "plain").expect(0)
    said = json.dumps(outcome.result)
    assert "as in preprocessor_config.json" in said and "by mine.py:make" in said
    assert f"3 pictures from {client.folder}/photos, 3 classes" in said


def test_a_language_model_takes_the_files_that_are_read_beside_it(lab, client):
    from orchestra._models import builtin

    (client.folder / "export/onnx").mkdir(parents=True)
    onnx.save(builtin.MODELS["decoder"](), client.folder / "export/onnx/model.onnx")
    (client.folder / "export/config.json").write_text('{"max_position_embeddings": 12}', "utf-8")
    session = {"model": "export/onnx/model.onnx", "generate": {"prompt_tokens": 8, "new_tokens": 8}}
    outcome = in_lab(lab, client, "run", client.config(run=FEW, sessions={"s": session})).expect(2)
    assert "max_position_embeddings in config.json" in outcome.stderr


def test_evidence_comes_back_and_a_secret_stays_on_its_machine(lab, client):
    options = {"corrupt_after": "0", "key": {"env": "KEY"}}
    session = {"model": client.model(SQUARE), "provider": "generic", "raw_options": options}
    outcome = in_lab(lab, client, "verify", client.config(sessions={"s": session}), "--locate").expect(1)
    folder, verify = Path(outcome.result["folder"]), outcome.session["verify"]
    assert outcome.case["machine"] == "newer" and outcome.session["chain"][0]["options"]["key"] == "***"
    assert (folder / verify["evidence"] / "actual/output_0.pb").stat().st_size
    assert onnx.load(folder / verify["location"]["folder"] / "model.onnx").graph.node[0].op_type == "Mul"
    assert '"machine":"newer"' in (folder / "log.jsonl").read_text("utf-8")
    assert not [file for file in folder.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]


def test_both_sides_of_a_comparison_run_on_one_machine(lab, client):
    a, b = client.model(name="a.onnx"), client.model(name="b.onnx")
    flags = ["--requests", 200, "--max-duration", "0.1s", "--max-slowdown", "10000%", "--set", "threads=1"]
    result = in_lab(lab, client, "compare", a, b, *flags).result
    assert result["comparison"]["rounds"] == 1 and result["comparison"]["sessions"][0]["ratio"] > 0
    assert [case["id"] for case in result["cases"]] == ["A", "B"]
    assert len({case["machine"] for case in result["cases"]} - {None}) == 1


def test_onnx_tests_give_the_same_outcomes_over_several_machines(lab, client, onnx_test_data):
    for test in sorted((onnx_test_data / "node").iterdir())[::12]:
        shutil.copytree(test, client.folder / "tests" / test.name)
    (client.folder / "known.txt").write_text("test_[a-l]*", "utf-8")
    flags = ["verify", "tests", "--known", "known.txt"]
    here, there = client.orchestra(*flags, "--json"), in_lab(lab, client, *flags)
    outcomes = [
        [(c["id"], c["outcome"], c["verdict"]) for c in each.result["cases"]] for each in (here, there)
    ]
    assert outcomes[0] == outcomes[1] and here.status == there.status
    assert len({case["machine"] for case in there.result["cases"]}) > 1


@pytest.mark.parametrize(
    ("session", "flags", "code", "words"),
    [
        ({"provider": "cuda"}, [], "absent", "plain has no cuda"),
        ({}, ["--on", "intle"], "no_machine", 'Did you mean "intel"?'),
        ({"provider": "vitisai", "options": {"encryptionKey": SECRET}}, [], "secret_in_config", "env ="),
        ({"data": "gone.npz"}, [], "data_missing", "{client}/gone.npz"),
    ],
)
def test_what_cannot_run_is_refused_and_leaves_no_folder(lab, client, session, flags, code, words):
    config = client.config(sessions={"s": {"model": client.model(), **session}})
    outcome = in_lab(lab, client, "run", config, *flags).expect(2)
    assert words.format(client=client.folder) in outcome.said(code), outcome.findings
    assert outcome.result["folder"] is None and not list(client.folder.glob("orchestra-runs/*"))


def test_a_machine_serves_one_client_at_a_time_and_ctrl_c_frees_it(lab, client):
    common = ["run", client.model(), "--set", "threads=1", "--lab", lab.folder, "--on", "plain", "--json"]
    with client.start(*common, "--duration", "1h", "--set", "rate=50", "--out", "long") as first:
        wait_until(lambda: any(e["event"] == "tick" for e in journal(client.folder / "long")), "a tick")
        with client.start(*common, "--requests", 20) as second:
            next(line for line in second.stderr if "waiting for its turn" in line)
            machines = client.orchestra("lab", "status", lab.folder, "--json").expect(0).result["machines"]
            assert {each["name"]: each["state"] for each in machines if each["state"] != "idle"} == {
                "plain": "busy"
            }
            assert len(lab.jobs("plain")) == 1
            working = lab.working()
            first.send_signal(signal.SIGINT)
            out, err = first.communicate()
            assert Outcome(first.returncode, out, err).expect(130).session["requests"] > 0
            wait_until(lambda: not any(map(psutil.Process.is_running, working)), "the case to stop")
            assert json.loads(second.communicate()[0])["verdict"] == "pass"


def test_nobody_else_gets_in(lab, client):
    listening = [
        connection.laddr
        for process in lab.processes.values()
        for connection in psutil.Process(process.pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert [address.ip for address in listening] == ["127.0.0.1"] * len(lab.processes)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (lab.folder, lab.folder / "key.pem")] == [
        0o700,
        0o600,
    ]

    from orchestra._lab import access

    other, port = client.folder / "other", urlsplit(lab.address).port
    access.create(other, "127.0.0.1", port)
    assert client.orchestra("run", client.model(), "--lab", other, "--json").expect(2).said("lab_credentials")

    def greeting(credentials, address):
        context = ssl.create_default_context(cafile=lab.folder / "certificate.pem")
        context.check_hostname, context.verify_flags = False, ssl.VERIFY_DEFAULT
        context.load_cert_chain(credentials / "certificate.pem", credentials / "key.pem")
        with context.wrap_socket(socket.create_connection(address, timeout=60)) as connection:
            try:
                return connection.recv(8)
            except (ssl.SSLError, ConnectionError):
                return b""

    # It trusts the lab, so only the lab's own check can turn it away.
    assert all(greeting(lab.folder, address) and not greeting(other, address) for address in listening)


def test_a_name_cannot_be_taken_twice(lab, client):
    outcome = client.orchestra("lab", "join", lab.folder, "--name", "plain").expect(2)
    assert 'a machine named "plain" already' in outcome.stderr
