"""Several sets of inputs, and the checks of answers that are given while the clock runs."""

import numpy as np
import pytest

from support import RELU, SQUARE

WIDE = "(float[1,40000] x) => (float[1,40000] y) { y = Mul(x, x) }"
SIZED_BY_DATA = """(float[N,2] x) => (float[A,B] y) {
    square = Mul(x, x)
    shape = Shape(x)
    y = Reshape(square, shape) }"""
OTHER_INPUTS = {"inputs": {"x": {"range": [1, 2]}}}


def verdicts(outcome):
    return {name: session["verify"]["verdict"] for name, session in outcome.case["sessions"].items()}


def test_timed_answers_are_counted_whatever_their_kind(run_together):
    sessions = {
        "plain": (RELU, {"concurrency": 2}),
        "wide": (WIDE, {}),
        "unsized": (SIZED_BY_DATA, {}),
        "text": ("(string[3] x) => (string[3] y) { y = Identity(x) }", {}),
        "paced": (RELU, {"rate": 200}),
        "other": (RELU, {"verify": OTHER_INPUTS}),
        "random": ("(float[4] x) => (float[4] y) { y = RandomNormalLike(x) }", {}),
        "off": (RELU, {"verify": False}),
    }
    found = run_together(sessions, run={"requests": 60}).expect(0).case["sessions"]
    for name in ("plain", "wide", "unsized", "text", "paced"):
        verify = found[name]["verify"]
        assert verify["verdict"] == "pass"
        assert 0 < verify["checked_in_window"] <= 60
        assert verify["checked"] > verify["checked_in_window"]
    assert [found[name]["verify"]["checked_in_window"] for name in ("other", "random", "off")] == [0, 0, 0]
    assert found["other"]["verify"]["checked"] > 60  # Far more than the checks between windows.


def test_the_verbose_screen_says_how_much_was_checked_and_what_that_rules_out(project):
    done = project.orchestra("run", project.model(), "--duration", "0.3s", "--verbose").expect(0)
    assert "loading the model" in done.stderr
    said = " ".join(done.stdout.split())
    assert "timed answers checked, on 4 different inputs, so a repeat goes wrong less than once in" in said


def test_each_shape_gets_the_samples_that_were_asked_for(run_together, project):
    np.savez(project.folder / "own.npz", x=np.ones((1, 4), "float32"))
    sessions = {
        "usual": (RELU, {}),
        "three": (RELU, {"verify": {"samples": 3}, "dims": {"N": [1, 2]}}),
        "own": (RELU, {"verify": {"samples": 3}, "data": ["own.npz"]}),
    }
    outcome = run_together(sessions, run={"requests": 20, "warmup": 0})
    before_and_after = {
        name: session["verify"]["checked"] - session["verify"]["checked_in_window"]
        for name, session in outcome.case["sessions"].items()
    }
    # One in each check is a refill, and a lone set of data gets one generated input.
    assert before_and_after == {"usual": 2 * (4 + 1), "three": 2 * (6 + 1), "own": 2 + 1}
    assert [shape["requests"] for shape in outcome.case["sessions"]["three"]["by_shape"]] == [10, 10]
    assert "sessions.own.verify.samples: has no effect" in outcome.said("samples_unused")


@pytest.mark.parametrize(
    ("samples", "size", "said"), [(10_001, 1, "limit is 10,000"), (9000, 10**7, "over half")]
)
def test_too_many_samples_are_refused(project, samples, size, said):
    config = project.config(
        sessions={"s": {"model": project.model(), "dims": {"N": size}, "verify": {"samples": samples}}}
    )
    error = " ".join(project.orchestra("run", config).expect(2).stderr.split())
    assert "verify.samples" in error
    assert said in error


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["host", "device"])
def test_stale_crossed_and_rare_answers_fail(run_together, faulty, memory):
    lanes = {"concurrency": 4}
    sessions = {
        "stale": (SQUARE, faulty(stale=1)),
        "a_cycle_old": (SQUARE, faulty(stale_by=4, after_s=0.5)),
        "crossed": (SQUARE, faulty(crossed=1, delay_us=500) | lanes),
        "rare": (SQUARE, faulty(wrong_every=13, delay_us=100)),
        "unwritten": (SQUARE, faulty(skip_every=13, delay_us=100)),
        "rare_and_varying": (SQUARE, faulty(wrong_every=7, jitter=1, delay_us=100)),
        "overlapped": (SQUARE, faulty(wrong_overlapped=1, delay_us=500) | lanes | {"verify": OTHER_INPUTS}),
        "sound": (SQUARE, faulty(delay_us=100) | lanes),
    }
    outcome = run_together(sessions, run={"duration": 4}, memory=memory).expect(1)
    assert verdicts(outcome) == dict.fromkeys(sessions, "fail") | {"sound": "pass"}
    assert "under load" in outcome.case["sessions"]["overlapped"]["verify"]["reason"]


@pytest.mark.slow
def test_a_provider_that_reads_each_buffer_only_once_fails(project, faulty):
    outcome = project.run(SQUARE, command="verify", memory="device", **faulty(stale_buffer=1))
    assert outcome.expect(1).session["verify"]["verdict"] == "fail"


@pytest.mark.slow
def test_a_rare_fault_fails_under_a_rate_and_in_a_soak(project, faulty):
    session = {"model": project.model(SQUARE), "rate": 100, **faulty(wrong_every=61)}
    run = {"duration": 3, "warmup": 0}
    for tables in ({}, {"soak": {"interval": 1.5}}):
        outcome = project.orchestra(
            "run", project.config(run=run, sessions={"s": session}, **tables), "--json"
        )
        assert outcome.expect(1).session["verify"]["verdict"] == "fail"
        assert outcome.session["verify"]["evidence"]


@pytest.mark.slow
def test_last_bits_that_vary_pass_and_do_not_stop_the_checks(project, faulty):
    verify = (
        project.run(SQUARE, run={"requests": 300_000}, dims={"N": 50}, **faulty(jitter=1))
        .expect(0)
        .session["verify"]
    )
    assert verify["verdict"] == "pass"
    assert verify["checked_in_window"] > 100


@pytest.mark.slow
def test_verify_alone_keeps_every_lane_busy(project, faulty):
    outcome = project.run(
        SQUARE, command="verify", concurrency=2, **faulty(wrong_overlapped=1, delay_us=2000)
    )
    assert "with every lane busy" in outcome.expect(1).session["verify"]["reason"]
