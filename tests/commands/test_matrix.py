import json
import signal
import subprocess
import sys

import pytest
import tomllib
from hypothesis import given
from hypothesis import strategies as st

from orchestra._base.findings import RefusedError
from orchestra._config.loading import from_dict, parse_override
from orchestra._config.writing import to_toml
from orchestra._judge.ranking import rank
from orchestra._result.outputs import VerifyResult
from orchestra._result.run import CaseResult
from orchestra._result.session import PacingResult, SessionResult
from support import SQUARE

SESSIONS = '[defaults]\nmodel = "m.onnx"\n[sessions.text]\n[sessions.vision]\nthreads = 7\n'


def loaded(matrix, *sets, rest=SESSIONS, base="/base"):
    data = tomllib.loads(f"{rest}\n[matrix]\n{matrix}")
    return from_dict(data, base, "c.toml", "c", [parse_override(text) for text in sets])


def refused(*arguments, **keywords):
    with pytest.raises(RefusedError) as caught:
        loaded(*arguments, **keywords)
    return {finding.key: f"{finding.message} {finding.hint}" for finding in caught.value.findings}


def threads(config):
    return [tuple(session.threads for session in case.sessions.values()) for case in config.matrix.cases]


def test_key_for_one_session_beats_the_key_for_all():
    assert threads(loaded("text.threads = [3, 4]\nthreads = [1, 2]")) == [(3, 1), (3, 2), (4, 1), (4, 2)]


@pytest.mark.parametrize("key", ["text.dims.batch", '"text.dims.batch"', 'sessions.text."dims.batch"'])
def test_nested_keys_need_no_quotes(key):
    cases = loaded(f"{key} = [1, [2, 3]]").matrix.cases
    assert [case.sessions["text"].dims for case in cases] == [{"batch": 1}, {"batch": [2, 3]}]
    assert not cases[0].sessions["vision"].dims


def test_stored_matrix_loads_the_same_from_elsewhere(tmp_path):
    matrix = """model = ["a.onnx", "b.onnx"]
        session_config.session.intra_op.allow_spinning = [true, false]
        s = [{ provider = "cpu" }, { provider = "openvino", options = { precision = "FP32" } }]"""
    config = loaded(matrix, "memory=pinned", rest="[sessions.s]", base=tmp_path)
    last = config.matrix.cases[-1].sessions["s"]
    assert (last.model, last.memory) == (str(tmp_path / "b.onnx"), "pinned")
    assert last.session_config == {"session.intra_op.allow_spinning": "0"}
    assert from_dict(tomllib.loads(to_toml(config)), "/elsewhere", "", "") == config


def test_another_provider_leaves_out_the_named_ones_options():
    rest = '[sessions.s]\nmodel = "m.onnx"\nprovider = "openvino"\ndevice = "NPU"'
    config = loaded('provider = ["openvino", "cpu"]', rest=rest)
    assert [case.sessions["s"].device for case in config.matrix.cases] == ["NPU", None]
    assert [warning.key for warning in config.warnings] == ["sessions.s.device"]


def test_every_fault_is_reported_at_once():
    found = refused('threads = [1, 0, "x"]\nthreds = [1]\nmemory = "host"\nconcurrency = []\nduration = [1]')
    keys = ["threads[1]", "threads[2]", "threds", "memory", "concurrency", "duration"]
    assert found.keys() == {f"matrix.{key}" for key in keys}
    assert 'Did you mean "threads"' in found["matrix.threds"]


@pytest.mark.parametrize(
    ("matrix", "said"),
    [
        ("", "must not be empty"),
        ('provider = ["cpu", "CPU"]', "same case"),
        ('dims.N = [1]\n"dims.N" = [2]', "sets what"),
        ("\n".join(f"dims.d{index} = [1, 2]" for index in range(60)), "limit is 256"),
        ("threads = [1]\n[soak]", "[soak]"),
        ('rate = [5, "search"]', "needs a limit on latency"),
    ],
    ids=["empty", "repeat", "overlap", "huge", "soak", "search"],
)
def test_meaningless_matrix_is_refused(matrix, said):
    assert said in "\n".join(refused(matrix).values())


def test_override_pins_a_key_and_says_so():
    config = loaded("threads = [1, 2]\nconcurrency = [1, 2]", "threads=5")
    assert threads(config) == [(5, 5), (5, 5)]
    assert [warning.key for warning in config.warnings] == ["matrix.threads"]
    assert "a part" in refused("threads = [1, 2]", "text.threads=5")["matrix.threads"]
    assert threads(loaded("threads = [1, 2]", "matrix.threads=[8]")) == [(8, 8)]


def measured(name, figure, width=0.0, verdict="pass", **keys):
    bounds = [figure / (1 + width), figure * (1 + width)]
    fields = {"verify": VerifyResult(verdict="pass"), "confidence": {"throughput": bounds, "p50": bounds}}
    session = SessionResult(latency_s={"p50": figure}, throughput_per_s=figure, **fields | keys)
    return CaseResult(id=name, verdict=verdict, sessions={"s": session})


def test_ties_need_a_floor_and_do_not_chain():
    cases = [measured("a", 100), measured("b", 97), measured("c", 94), measured("d", 80, width=0.2)]
    assert rank(cases).winners == ["a", "b"]
    assert [case.rank for case in cases] == [1, 1, 3, 3]


def test_only_verified_passes_on_the_provider_asked_for_are_ranked():
    others = [
        measured("failed", 9, verdict="fail"),
        measured("stand-in", 9, stand_in=True),
        measured("unchecked", 9, verify=VerifyResult()),
    ]
    ranking = rank([*others, measured("slow", 1)])
    assert (ranking.winners, list(ranking.unranked)) == (["slow"], [case.id for case in others])


@given(st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=8))
def test_at_a_fixed_rate_a_lower_p50_never_ranks_worse(figures):
    pacing = PacingResult(rate_per_s=5, arrivals="poisson")
    cases = [measured(str(index), figure, pacing=pacing) for index, figure in enumerate(figures)]
    assert rank(cases).metric == "p50_s"
    ranks = [case.rank for case in sorted(cases, key=lambda case: figures[int(case.id)])]
    assert ranks == sorted(ranks)
    assert ranks[0] == 1


def matrix_config(project, matrix, run=None, **session):
    sessions = {"s": {"model": project.model(SQUARE, "it's é.onnx"), **session}}
    return project.config(run=run or {"requests": 20}, sessions=sessions, matrix=matrix)


def run_snippet(project):
    """The first provider of best.py's session, and its answer for 3."""
    use = """import numpy
session = sessions['s']
print(session.get_providers()[0], session.run(None, {'x': numpy.full((1, 2), 3, 'f')})[0].max())"""
    code = (project.folder / "out/best.py").read_text(encoding="utf-8") + use
    return subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").split()


def test_refused_case_does_not_stop_the_rest_and_the_winner_runs(project):
    matrix = {"provider": ["nosuch", "cpu"]}
    config = matrix_config(project, matrix, threads=1, optimization="basic", dims={"N": 1})
    outcome = project.orchestra("run", config, "--json", "--out", "out").expect(2)
    assert [(case["settings"], case["verdict"], case["rank"]) for case in outcome.result["cases"]] == [
        ({"provider": "nosuch"}, "refused", None),
        ({"provider": "cpu"}, "pass", 1),
    ]
    assert "In provider=nosuch" in outcome.stderr
    assert "Best by throughput: provider=cpu" in outcome.stderr
    assert run_snippet(project) == ["CPUExecutionProvider", "9.0"]
    best = project.orchestra("run", "out/best.toml", "--json").expect(0)
    assert best.session["session_options"] == outcome.result["cases"][1]["sessions"]["s"]["session_options"]


@pytest.mark.slow
def test_winner_runs_on_openvino(project, openvino):
    config = matrix_config(project, {"threads": [1]}, provider="openvino")
    project.orchestra("run", config, "--out", "out").expect(0)
    assert run_snippet(project) == ["OpenVINOExecutionProvider", "9.0"]


@pytest.mark.slow
def test_crashed_case_does_not_stop_the_rest(project, faulty):
    matrix = {"raw_options.crash_after": [10, 10**6]}
    config = matrix_config(project, matrix, **faulty())
    outcome = project.orchestra("run", config, "--json", "--out", "out").expect(3)
    assert [case["verdict"] for case in outcome.result["cases"]] == ["crashed", "pass"]
    assert run_snippet(project)[1] == "9.0"


@pytest.mark.slow
def test_winner_of_a_search_keeps_the_rate_found(project):
    matrix = {"threads": [1]}
    limits = ["p50 < 5s", "drop_rate <= 100%"]
    config = matrix_config(project, matrix, rate="search", require=limits)
    ranking = project.orchestra("run", config, "--json", "--out", "out").expect(0).result["ranking"]
    best = tomllib.loads((project.folder / "out/best.toml").read_text(encoding="utf-8"))
    assert ranking["metric"] == "highest_rate_per_s"
    assert best["sessions"]["s"]["rate"] == ranking["scores"]["threads=1"]


def test_secret_in_a_matrix_is_stored_nowhere(project, monkeypatch):
    matrix = {"provider": ["cpu", "vitisai"], "session_config.my.encryption_key": ["hunter2-hunter2"]}
    outcome = project.orchestra("run", matrix_config(project, matrix), "--json", "--out", "out").expect(2)
    files = {path.name: path.read_text(encoding="utf-8") for path in (project.folder / "out").iterdir()}
    assert "hunter2" not in outcome.stdout + outcome.stderr + "".join(files.values())
    for name in ("ORCHESTRA_S_ENCRYPTION_KEY", "ORCHESTRA_MATRIX_ENCRYPTION_KEY"):
        monkeypatch.setenv(name, "hunter2-hunter2")
    assert run_snippet(project)[1] == "9.0"
    project.orchestra("run", "out/config.toml", "--provider", "cpu").expect(0)


@pytest.mark.slow
def test_plan_and_verify_take_every_case_and_compile_refuses(project):
    config = matrix_config(project, {"dims.N": [1, 3]})
    for command in ("plan", "verify"):
        cases = project.orchestra(command, config, "--json").expect(0).result["cases"]
        assert [case["sessions"]["s"]["tensors"]["y"]["shape"] for case in cases] == [[1, 2], [3, 2]]
    assert "best.toml" in project.orchestra("compile", config, "--out", "ctx").expect(2).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_stops_the_matrix_and_ranks_what_finished(project):
    config = matrix_config(project, {"threads": [1, 2, 3, 4]}, run={"duration": "0.5s"})
    with project.start("run", config, "--json") as process:
        next(line for line in process.stderr if "case 2 of 4" in line)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130
    assert [case["verdict"] for case in result["cases"]] == ["pass", "interrupted"]
    assert result["ranking"]["winners"] == ["threads=1"]
