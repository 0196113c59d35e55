"""Accuracy from the command line, on pictures whose colour is their class."""

import csv
import io
import json
import time

import numpy as np
import pytest
from PIL import Image

from orchestra._config.loading import load
from orchestra._report import formats
from orchestra._store.journal import read_run

COLOURS = ("red", "green", "blue")


def classifier(weights, inputs="float[1,3,4,4] x", first="GlobalAveragePool(x)"):
    return f"""({inputs}) => (float[N,3] logits) {{ a = {first} b = Flatten(a)
        w = Constant<value=float[3] {{{weights}}}>() logits = Mul(b, w) }}"""


@pytest.fixture
def shop(project):
    """`lossy.onnx` never says blue."""
    random = np.random.default_rng(0)
    for place, colour in enumerate(COLOURS):
        (project.folder / "photos" / colour).mkdir(parents=True)
        for index in range(10):
            pixels = random.integers(0, 100, (4, 4, 3), np.uint8) + 150 * np.eye(3, dtype=np.uint8)[place]
            Image.fromarray(pixels).save(project.folder / "photos" / colour / f"{index}.png")
    processor = {"size": 4, "image_mean": [0] * 3, "image_std": [1] * 3}
    (project.folder / "preprocessor_config.json").write_text(json.dumps(processor))
    (project.folder / "config.json").write_text(json.dumps({"id2label": dict(enumerate(COLOURS))}))
    project.model(classifier("1, 1, 1"))
    project.model(classifier("1, 1, 0.01"), "lossy.onnx")
    return project


def test_a_lossy_conversion_fails_its_limit_and_is_not_called_wrong(shop):
    (shop.folder / "photos/blue/0.png").rename(shop.folder / "photos/blue/a&b.png")
    flags = ("--against", "model.onnx", "--data", "photos", "--out", "run")
    done = shop.orchestra("verify", "lossy.onnx", *flags).expect(1)
    assert "WRONG" not in done.stdout
    assert "the conversion loses 33.3 points" in done.stdout
    assert "misses accuracy.drop < 1%" in done.stdout

    result = read_run(shop.folder / "run")
    session = result.cases[0].sessions["model"]
    top1 = session.accuracy.metrics["top1"]
    assert (session.verify.verdict, top1.original, top1.on_cpu, top1.value) == ("pass", 1, 2 / 3, 2 / 3)
    with (shop.folder / "run/changed.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["sample"][:5], row["original"]) for row in rows] == [("blue/", "blue")] * 10
    assert rows == sorted(rows, key=lambda row: -float(row["harm"]))

    pages = {name: formats.render(result, name).decode() for name in ("html", "markdown", "csv", "junit")}
    for page in pages.values():
        assert all(each in page for each in ("photos", session.model_sha256, session.original.sha256))
    assert pages["html"].count("data:image/jpeg;base64,/9j/") == 10
    assert "a&amp;b.png" in pages["html"]
    assert float(next(csv.DictReader(io.StringIO(pages["csv"])))["accuracy.top1"]) == 2 / 3


def test_run_puts_speed_beside_accuracy_for_another_layout_and_batch(shop):
    moved = "Transpose<perm=[0,3,1,2]>(x) c = GlobalAveragePool(a)"
    shop.model(
        classifier("1, 1, 1", "float[4,4,4,3] x", moved).replace("Flatten(a)", "Flatten(c)"), "nhwc.onnx"
    )
    flags = ("--against", "model.onnx", "--data", "photos", "--requests", "20")
    done = shop.orchestra("run", "nhwc.onnx", *flags, "--set", "require=accuracy.top1 > 80%").expect(0)
    assert any("same class" in line and "p50" in line for line in done.stdout.splitlines())
    assert "top-1 100.0% (88.6% to 100.0%)" in done.stdout


def test_a_metric_that_does_not_fit_is_refused_before_anything_runs(shop):
    done = shop.run(
        model="model.onnx", data="photos", require=["accuracy.wer < 5%"], command="verify"
    ).expect(2)
    assert "the model gives classes" in done.said("metric_unfit")
    assert ".require" not in done.said("not_used")
    assert not done.result["folder"]


def test_against_takes_a_sessions_name_before_a_files(project):
    sessions = {"a.onnx": {"model": "a.onnx"}}
    sessions |= {name: {"model": "b.onnx", "verify": {"against": f"{name}.onnx"}} for name in "ac"}
    loaded = load(project.folder / project.config(sessions=sessions)).sessions
    assert [loaded[name].checks.against for name in "ac"] == ["a.onnx", str(project.folder / "c.onnx")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "flags", "status"),
    [("model.onnx", (), 0), ("lossy.onnx", (), 1), ("lossy.onnx", ("--set", "verify.atol=1"), 0)],
)
def test_with_no_samples_the_outputs_are_held_to_the_originals(shop, model, flags, status):
    done = shop.orchestra("verify", model, "--against", "model.onnx", "--json", *flags).expect(status)
    assert done.session["verify"]["verdict"] == "pass"
    assert bool(done.said("conversion_differs")) == bool(status)


@pytest.mark.slow
def test_a_compiled_model_is_judged_by_its_originals_answers(project, faulty):
    graph = "(float[1,4] x) => (float[1,4] logits) { logits = Mul(x, x) }"
    project.run(graph, command="compile", flags=["--out", "out"], **faulty(compiles=1)).expect(0)
    rows = np.random.default_rng(0).random((60, 4), "f")
    np.savez(project.folder / "rows.npz", x=rows, labels=rows.argmax(axis=1))
    keys = {"model": "out/s_ctx.onnx", "data": "rows.npz", "verify": {"against": "model.onnx"}}

    def run(**switches):
        return project.run(
            **keys,
            run={"requests": 200, "warmup": 0},
            require=["accuracy.drop < 10%"],
            **faulty(compiles=1, **switches),
        )

    session = run().expect(0).session
    assert session["verify"]["reference"] == "its own first answers"
    assert session["accuracy"]["metrics"]["top1"]["on_cpu"] is None
    assert session["model_bytes"] == sum(file.stat().st_size for file in (project.folder / "out").iterdir())
    always_wrong = run(wrong_every=1).expect(1).session
    assert (always_wrong["verify"]["verdict"], always_wrong["thresholds"][0]["verdict"]) == ("pass", "fail")
    assert run(corrupt_after=100).expect(1).session["verify"]["verdict"] == "fail"


@pytest.mark.slow
def test_a_time_limit_stops_the_samples_and_says_so(shop):
    flags = ("--against", "model.onnx", "--data", "photos", "--set", "verify.max_duration=1ms")
    done = shop.orchestra("verify", "model.onnx", *flags).expect(4)
    assert "1, taken at random, of 30 pictures" in done.stdout
    assert "Raise verify.max_duration" in done.stdout


@pytest.mark.slow
def test_a_killed_run_keeps_the_samples_that_it_had_judged(shop):
    (shop.folder / "own.py").write_text("import time\ndef slow(*_): time.sleep(0.2); return 1")
    core = shop.start(
        "verify", "model.onnx", "--data", "photos", "--set", "verify.metric=own.py:slow", "--out", "run"
    )
    journal = shop.folder / "run/events.jsonl"
    while core.poll() is None and not (journal.exists() and b'"sums"' in journal.read_bytes()):
        time.sleep(0.05)
    core.kill()
    core.communicate()
    accuracy = read_run(shop.folder / "run").cases[0].sessions["model"].accuracy
    assert 0 < accuracy.samples < accuracy.available
    assert accuracy.metrics["score"].value == 1


@pytest.mark.slow
def test_a_folder_of_conversions_takes_the_samples(shop):
    (shop.folder / "tried").mkdir()
    (shop.folder / "lossy.onnx").rename(shop.folder / "tried/lossy.onnx")
    done = shop.orchestra("verify", "tried", "--against", "model.onnx", "--data", "photos").expect(1)
    assert "top-1 fell by 33.3 points" in done.stdout


@pytest.mark.slow
def test_a_matrix_gives_each_case_the_originals_row(shop):
    session = {"model": "lossy.onnx", "data": "photos", "verify": {"against": "model.onnx", "samples": 2}}
    config = shop.config(sessions={"s": session}, matrix={"model": ["lossy.onnx", "model.onnx"]})
    done = shop.orchestra("verify", config, "--json").expect(1)
    rows = [case["sessions"]["s"]["accuracy"]["metrics"]["top1"] for case in done.result["cases"]]
    assert [(row["original"], row["on_cpu"], row["value"]) for row in rows] == [(1, 2 / 3, 2 / 3), (1, 1, 1)]
    assert not done.said("samples_unused")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "said"), [((), "B gives other answers"), (("--data", "photos"), "10 of B's 30")]
)
def test_compare_says_how_far_two_models_agree(shop, flags, said):
    brief = ("--max-slowdown", "900%", "--requests", "20", "--max-duration", "1s", "--json")
    assert said in shop.orchestra("compare", "model.onnx", "lossy.onnx", *brief, *flags).said(
        "answers_differ"
    )


@pytest.mark.slow
def test_an_input_that_the_conversion_folded_away_is_fed_to_the_original(project):
    project.model("(float[1,8] x, float[1] k) => (float[1,8] y) { y = Mul(x, k) }", "full.onnx")
    project.model("(float[1,8] x) => (float[1,8] y) { y = Add(x, x) }", "lean.onnx")
    for value, status in ((2, 0), (3, 1)):
        full = {"model": "full.onnx", "inputs": {"k": {"value": value}}}
        sessions = {"full": full, "lean": {"model": "lean.onnx", "verify": {"against": "full"}}}
        project.orchestra("verify", project.config(sessions=sessions)).expect(status)


@pytest.mark.slow
def test_an_embedding_does_not_pass_on_its_top1(project):
    graph = """(float[1,400,2] x) => (float[1,400,2] y) {{ w = Constant<value=float[2] {{{}, 0}}>()
        b = Constant<value=float[2] {{0, 9}}>() a = Mul(x, w) y = Add(a, b) }}"""
    project.model(graph.format(1))
    done = project.run(
        command="verify",
        verify={"against": "model.onnx", "top1": "99%"},
        model=project.model(graph.format(-1), "other.onnx"),
    ).expect(4)
    assert "no class scores" in done.said("conversion_unchecked")
