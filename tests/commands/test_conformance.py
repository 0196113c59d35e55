"""`orchestra verify DIR`, on trees of tiny test cases."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from support import RELU, SQUARE, write_model

X = np.array([[1, -2, 3, -4]], "f")
Y = np.maximum(X, 0)
PAIR = np.array([[2, 3]], "f")
NOISE = "(float[N,4] x) => (float[N,4] y) { y = RandomUniformLike(x) }"
NO_KERNEL = "(float[N,4] x) => (float[N,4] y) { y = com.microsoft.Nonesuch(x) }"


def add_case(project, name, graph=RELU, sets=((X, Y),)):
    folder = project.folder / "cases" / name
    folder.mkdir(parents=True)
    write_model(folder / "model.onnx", graph)
    for index, (given, expected) in enumerate(sets):
        data = folder / f"test_data_set_{index}"
        data.mkdir()
        onnx.save_tensor(onnx.numpy_helper.from_array(given), data / "input_0.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(expected), data / "output_0.pb")
    return folder


def outcomes(done):
    return {case["id"]: case["outcome"] for case in done.result["cases"]}


def on_test_provider(library, **switches):
    sets = [f"library={json.dumps(str(library))}", *(f"raw_options.{k}={v}" for k, v in switches.items())]
    return ["--provider", "generic", *(part for text in sets for part in ("--set", text))]


def test_each_case_gets_the_outcome_it_earned(project):
    add_case(project, "good/relu")
    add_case(project, "second_set_wrong", sets=[(X, Y), (X, X)])
    add_case(project, "random", NOISE)
    add_case(project, "no_kernel", NO_KERNEL)
    (add_case(project, "damaged") / "model.onnx").write_bytes(b"not a model")
    (add_case(project, "no_model") / "model.onnx").unlink()
    add_case(project, "no_data", sets=())

    done = project.orchestra("verify", "cases", "--json", "--junit", "reports/junit.xml").expect(2)

    assert outcomes(done) == {
        "damaged": "error",
        "good/relu": "match",
        "no_data/model.onnx": "match",
        "no_kernel": "unsupported",
        "no_model": "error",
        "random": "inconclusive",
        "second_set_wrong": "differs",
    }
    assert "data set 2 of 2" in done.said("output_differs")
    assert any(line.startswith("no_data/model.onnx") for line in done.stderr.splitlines())
    assert ["Relu", "2", "1", "1", "-", "-", "-"] in [line.split() for line in done.stderr.splitlines()]
    report = ElementTree.parse(project.folder / "reports/junit.xml").getroot()
    assert (report.get("failures"), report.get("errors")) == ("3", "2")

    again = project.orchestra("verify", f"{done.result['folder']}/config.toml", "--json").expect(2)
    assert outcomes(again) == outcomes(done)


def test_a_stored_suite_runs_the_same_tests_again(project):
    flags = ["--only", "Relu,Ab*", "--tests", "3", "--seed", "5", "--out", "first", "--json"]
    first = outcomes(project.orchestra("verify", "builtin:operators", *flags).expect(0))
    again = outcomes(project.orchestra("verify", "first/config.toml", "--json").expect(0))
    assert again == first and len(first) == 3
    assert "timeout" not in (project.folder / "first/config.toml").read_text("utf-8")


def test_known_failures_pass_and_stale_entries_are_named(project):
    add_case(project, "fixed")
    add_case(project, "old/wrong", sets=[(X, X)])
    (project.folder / "known.txt").write_text("# upstream\nold/*  # sign\nfixed\ngone\n", encoding="utf-8")

    done = project.orchestra("verify", "cases", "--json", "--known", "known.txt").expect(0)

    assert [(c["outcome"], c["known"]) for c in done.result["cases"]] == [("match", False), ("differs", True)]
    assert "fixed" in done.said("known_passes")
    assert '"gone"' in done.said("known_unused")


def test_tolerances_come_from_set(project):
    add_case(project, "near", sets=[(X, Y + np.float32(0.1))])
    done = project.orchestra("verify", "cases", "--json", "--set", "verify.atol=0.2").expect(0)
    assert outcomes(done) == {"near": "match"}


def test_the_model_zoos_older_layout_is_a_case(project):
    for name, expected in (("right", Y), ("wrong", X)):
        np.savez(add_case(project, name, sets=()) / "test_data_0.npz", inputs=[X], outputs=[expected])
    done = project.orchestra("verify", "cases", "--json").expect(1)
    assert outcomes(done) == {"right": "match", "wrong": "differs"}


def test_a_folder_without_cases_is_refused(project):
    assert project.orchestra("verify", ".", "--json").expect(2).said("no_cases")


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--tests", "3"], "usage"),
        (["--dim", "N=2"], "not_for_suite"),
        (["--known", "missing.txt"], "known_unreadable"),
        (["--provider", "generic", "--set", "library=missing.so"], "absent"),
    ],
)
def test_what_cannot_apply_is_refused_once(project, flags, code):
    add_case(project, "a")
    add_case(project, "b")
    done = project.orchestra("verify", "cases", "--json", *flags).expect(2)
    assert [code in finding["code"] for finding in done.findings] == [True]
    assert done.result["cases"] == []
    assert not (project.folder / "orchestra-runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("switch", ["crash_after", "hang_after"])
def test_a_crash_or_hang_costs_only_its_own_case(project, test_provider_library, switch):
    add_case(project, "a", SQUARE, [(PAIR, PAIR**2)])
    add_case(project, "b", SQUARE, [(PAIR, PAIR**2)] * 5)
    add_case(project, "c", SQUARE, [(PAIR, PAIR**2)])
    add_case(project, "d")
    rest = {f"e{number:02}": "match" for number in range(30)}  # Enough for a second worker.
    for name in rest:
        add_case(project, name, SQUARE, [(PAIR, PAIR**2)])
    flags = [*on_test_provider(test_provider_library, **{switch: 4}), "--set", "run.request_timeout=2"]

    done = project.orchestra("verify", "cases", "--json", *flags).expect(3)

    assert outcomes(done) == {"a": "match", "b": "crashed", "c": "match", "d": "not_offloaded"} | rest
    assert [case["id"] for case in done.result["cases"] if case["restarts"]] == ["b"]


@pytest.mark.slow
def test_a_hang_in_a_batch_on_the_cpu_costs_only_its_own_case(project):
    endless = """(float[N,4] x) => (float[N,4] y) { go = Constant<value = bool {1}>()
        y = Loop("", go, x) <body = b (int64 i, bool c, float[N,4] a) => (bool d, float[N,4] z) {
            d = Identity(c) z = Relu(a) }> }"""
    for name, graph in (("a", RELU), ("b", endless), ("c", RELU)):
        add_case(project, name, graph)
    done = project.orchestra("verify", "cases", "--json", "--set", "run.request_timeout=2").expect(3)
    assert outcomes(done) == {"a": "match", "b": "crashed", "c": "match"}


def run_repro(folder):
    [script] = folder.rglob("repro.py")
    return subprocess.run(
        [sys.executable, script], capture_output=True, text=True, check=False
    ), script.parent


@pytest.mark.slow
def test_generated_tests_blame_only_what_is_taken_and_compare_by_night(project, test_provider_library):
    def night(name, status, *flags, only="Mul/float/plain*,Relu/float/plain-0-0", **switches):
        flags = [*flags, *on_test_provider(test_provider_library, **switches), "--only", only, "--out", name]
        return project.orchestra("verify", "builtin:operators", "--tests", "2", "--json", *flags).expect(
            status
        )

    sound = night("monday", 0, "--junit", "junit.xml")
    assert outcomes(sound) == {"Mul/float/plain-0-0": "match", "Relu/float/plain-0-0": "declined"}
    assert ElementTree.parse(project.folder / "junit.xml").getroot()[0].get("skipped") == "1"

    broken = night("tuesday", 1, "--baseline", "monday", corrupt_value=1)
    assert [case["test"]["change"] for case in broken.result["cases"]] == ["broke", None]
    shown, folder = run_repro(project.folder / "tuesday")
    assert (shown.returncode, shown.stderr.strip()) == (1, "wrong: y0")
    assert onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb")).size == 1

    project.orchestra("compare", "monday", "tuesday").expect(1)
    assert "1 fixed" in project.orchestra("compare", "tuesday", "monday").expect(0).stdout
    assert night("declined", 1, only="Relu").said("all_declined")


@pytest.mark.slow
def test_a_crash_in_a_whole_model_is_shrunk_to_its_node(project, test_provider_library):
    write_model(
        project.folder / "m.onnx", "(float[1,2] x) => (float[1,2] y) { a = Relu(x) b = Mul(a, x) y = Neg(b) }"
    )
    flags = [*on_test_provider(test_provider_library, crash_after=0), "--set", "cpu_nodes=allow"]
    done = project.orchestra("verify", "m.onnx", "--locate", "--json", "--out", "run", *flags).expect(3)
    assert done.result["cases"][0]["sessions"]["model"]["verify"]["location"]["operators"] == ["Mul"]
    assert run_repro(project.folder / "run")[0].returncode == -signal.SIGSEGV


@pytest.mark.slow
def test_a_test_that_the_cpu_provider_fails_too_says_so(project, test_provider_library):
    add_case(project, "stale", SQUARE, [(PAIR, PAIR)])
    add_case(project, "unknown", NO_KERNEL)
    add_case(project, "own", SQUARE, [(PAIR, PAIR**2)])
    flags = on_test_provider(test_provider_library, corrupt_value=1)
    cases = project.orchestra("verify", "cases", "--json", *flags).expect(1).result["cases"]
    blamed = {case["id"]: case["findings"][0]["code"] for case in cases}
    assert blamed == {"own": "output_differs", "stale": "cpu_fails_too", "unknown": "cpu_fails_too"}


@pytest.mark.slow
def test_a_folder_of_models_names_what_keeps_work_on_the_cpu(project, test_provider_library):
    write_model(project.folder / "square.onnx", SQUARE)
    mixed = "(float[64,64] x) => (float[64,64] y) { a = Mul(x, x) b = MatMul(a, x) y = Abs(b) }"
    write_model(project.folder / "mixed.onnx", mixed)
    done = project.orchestra("verify", ".", "--json", *on_test_provider(test_provider_library)).expect(1)
    assert outcomes(done) == {"mixed.onnx": "not_offloaded", "square.onnx": "match"}
    assert done.result["cases"][0]["test"]["cpu_work"]["MatMul"] > 0.9
    assert "What to implement next" in done.stderr


@pytest.mark.slow
def test_onnx_own_tests_run_at_the_devices_precision_and_with_constant_parameters(project, qnn):
    flags = ["--only", "test_top_k,test_top_k-*,test_add", "--provider", "qnn", "--device", "SIMULATOR"]
    found = outcomes(project.orchestra("verify", "builtin:onnx", "--json", *flags).expect(0))
    assert found == {"test_add": "match", "test_top_k": "declined", "test_top_k-constant": "match"}


@pytest.mark.slow
def test_an_unwritten_output_never_matches(project, test_provider_library):
    add_case(project, "zeros", SQUARE, [(PAIR * 0, PAIR * 0)])
    flags = on_test_provider(test_provider_library, skip_output=1)
    assert outcomes(project.orchestra("verify", "cases", "--json", *flags).expect(1)) == {"zeros": "differs"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_keeps_the_cases_so_far(project, test_provider_library):
    add_case(project, "a", SQUARE, [(PAIR, PAIR**2)])
    add_case(project, "b", SQUARE, [(PAIR, PAIR**2)] * 5)
    flags = on_test_provider(test_provider_library, hang_after=4)
    events = project.folder / "out" / "events.jsonl"
    with project.start("verify", "cases", "--out", "out", *flags) as process:
        while process.poll() is None and not (events.exists() and b"case_finished" in events.read_bytes()):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        screen, _ = process.communicate(timeout=60)

    assert process.returncode == 130
    assert "1 of 2 test cases were not run" in screen
    saved = json.loads((project.folder / "out" / "result.json").read_bytes())
    assert [(case["id"], case["outcome"]) for case in saved["cases"]] == [("a", "match")]


@pytest.mark.slow
def test_the_cpu_provider_matches_most_of_onnx_own_cases(project, onnx_test_data):
    found = outcomes(project.orchestra("verify", onnx_test_data, "--json").expect(1))
    counts = Counter(found.values())
    assert counts["match"] >= 985
    assert counts["error"] == counts["crashed"] == 0
    assert {outcome for name, outcome in found.items() if "BFLOAT16" in name} <= {"match", "differs"}
    assert {outcome for name, outcome in found.items() if "bernoulli" in name} == {"inconclusive"}
