"""Two like machines share out one case's samples. Neither can see the client's files."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

import orchestra
from rig.lab import Lab
from support import Project

pytestmark = pytest.mark.slow

COLOURS = ("red", "green", "blue")
WEIGHED = "w = Constant<value=float[3] {{{}}}>() {} = Mul(b, w)"
GRAPHS = {
    "pictures": "(float[1,3,4,4] x) => (float[1,3] logits) { b = ReduceMean<axes=[2,3], keepdims=0>(x)",
    "arrays": "(float[4,3] x) => (float[4,3] logits) { b = Identity(x)",
    "sound": """(float[1,12] input_values) => (float[1,4,3] logits) {
        s = Constant<value_ints=[1,4,3]>() b = Reshape(input_values, s)""",
    "text": """(int64[1,3] input_ids) => (float[1,3] embedding) {
        a = Cast<to=1>(input_ids) b = Sin(a)""",
}
COUNTS = {"pictures": 30, "arrays": 41, "sound": 9, "text": 300}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.clients = tmp_path_factory.mktemp("clients")
        for name in ("one", "two"):
            lab.join(name, hidden=lab.clients, wait=False)
        for name in ("one", "two"):
            lab.hear(name, "has joined")
        yield lab


@pytest.fixture
def client(lab, project):
    """For each kind of data: an original with its exporter's files, and a lossy conversion elsewhere."""
    client, random = Project(Path(tempfile.mkdtemp(dir=lab.clients))), np.random.default_rng(0)
    for kind, graph in GRAPHS.items():
        (client.folder / kind / "data").mkdir(parents=True)
        output = "embedding" if kind == "text" else "logits"
        for name, weights in ((f"{kind}/model.onnx", "1, 1, 1"), (f"{kind}.onnx", "1, 1, 0.3")):
            client.model(f"{graph} {WEIGHED.format(weights, output)} }}", name)

    def write(name, table):
        (client.folder / name).write_text(json.dumps(table), "utf-8")

    write("pictures/preprocessor_config.json", {"size": 4, "do_normalize": False})
    write("pictures/config.json", {"id2label": dict(enumerate(COLOURS))})
    for index in range(COUNTS["pictures"]):
        (folder := client.folder / "pictures/data" / COLOURS[index % 3]).mkdir(exist_ok=True)
        pixels = random.integers(0, 150, (4, 4, 3), np.uint8) + 100 * np.eye(3, dtype=np.uint8)[index % 3]
        Image.fromarray(pixels).save(folder / f"{index}.png")

    rows = random.random((COUNTS["arrays"], 3), "f")
    np.savez(client.folder / "arrays/data/rows.npz", x=rows, labels=rows.argmax(axis=1))

    write("sound/preprocessor_config.json", {"sampling_rate": 8000, "do_normalize": False, "feature_size": 1})
    write("sound/vocab.json", {"|": 0, "a": 1, "b": 2})
    for index in range(COUNTS["sound"]):
        soundfile.write(client.folder / f"sound/data/{index}.wav", random.random(12), 8000)
        (client.folder / f"sound/data/{index}.txt").write_text("a b", "utf-8")

    tokenizer = Tokenizer(models.WordLevel({str(word): word for word in range(99)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(client.folder / "text/tokenizer.json"))
    np.savetxt(client.folder / "text/data/lines.txt", random.integers(99, size=(COUNTS["text"], 3)), "%d")
    return client


def session(kind, **keys):
    data = "arrays/data/rows.npz" if kind == "arrays" else f"{kind}/data"
    return {"model": f"{kind}.onnx", "data": data, "verify": {"against": f"{kind}/model.onnx"}, **keys}


def test_every_kind_of_data_has_the_figures_of_a_local_run(lab, client):
    config = client.config(sessions={kind: session(kind, threads=1) for kind in GRAPHS})
    here = client.orchestra("verify", config, "--json").expect(1).result
    there = client.orchestra("verify", config, "--lab", lab.folder, "--json").expect(1).result
    [alone], (first, second) = here["cases"], there["cases"]
    assert (second["share"], second["verdict"]) == (True, "pass")
    for kind, count in COUNTS.items():
        ours, wanted = (case["sessions"][kind]["accuracy"] for case in (first, alone))
        assert sum(ours.pop("machines").values()) == ours["samples"] == count
        assert list(ours["metrics"]) == list(wanted["metrics"])
        for name, metric in ours.pop("metrics").items():
            assert metric["sums"] == pytest.approx(wanted["metrics"][name]["sums"])
        assert ours == {key: wanted[key] for key in ours}
        lists = [Path(run["folder"], ours["changed_file"]).read_bytes() for run in (here, there)]
        assert lists[0] == lists[1]
        said = [case["sessions"][kind]["thresholds"][0]["message"] for case in (first, alone)]
        assert said[0] == said[1]
        assert second["sessions"][kind]["verify"]["verdict"] == "pass"
    assert len(list(Path(there["folder"]).glob("changed*"))) == len(COUNTS)
    Path(there["folder"], "result.json").unlink()
    replayed = orchestra.read_result(there["folder"]).cases[0].sessions
    assert {kind: each.accuracy.samples for kind, each in replayed.items()} == COUNTS


def test_run_times_one_machine_and_a_limit_is_proved_by_all_the_shares(lab, client):
    """Neither half of the pictures could prove this limit."""
    own = session("pictures", model="pictures/model.onnx", require=["accuracy.drop < 15%"])
    config = client.config(run={"requests": 20}, sessions={"s": own})
    done = client.orchestra("run", config, "--lab", lab.folder, "--out", "run").expect(0)
    assert "30 pictures from data" in done.stdout and "taken at random" not in done.stdout
    first, second = (case.sessions["s"] for case in orchestra.read_result(client.folder / "run").cases)
    assert (first.requests, first.accuracy.samples, second.requests, second.accuracy) == (20, 30, 0, None)
