"""The default screen, its wrapping, and progress in a pipe."""

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from orchestra._cli.main import cli
from orchestra._report import progress, screen
from orchestra._report.formats import terminal
from orchestra._result.outputs import LayerCheck, OutputCheck, VerifyResult
from orchestra._result.run import CaseResult, Ranking, Result
from orchestra._result.session import SessionResult, ShapeResult
from orchestra._store.journal import read_run
from orchestra.plugin import Finding
from support import ROOT

STORED = sorted((ROOT / "tests/compatibility/stored/release-2").iterdir())


def assumed(key, message):
    return Finding(code="assumed_input", severity="info", key=f"sessions.s.{key}", message=message)


def default_screen(findings=(), **fields):
    session = SessionResult(provider="cpu", load_s=0.25, **fields)
    result = Result(cases=[CaseResult(findings=list(findings), sessions={"s": session})])
    return terminal.styled(result, terse=True).plain


def test_assumed_sizes_stay_and_assumed_values_are_pointed_to():
    sizes = [assumed("dims.N", "N = 1 (assumed)"), assumed("inputs.x.shape", "x: shape [1,3]")]
    text = default_screen([*sizes, assumed("inputs.x", "x: random numbers")])
    assert "N = 1 (assumed)" in text and "x: shape [1,3]" in text
    assert "random numbers" not in text and "250 ms" not in text
    assert "More in --verbose and the report: assumed inputs, load times" in text


def test_what_qualifies_a_figure_stays():
    verify = VerifyResult(
        verdict="pass",
        outputs={"y": OutputCheck(verdict="pass", rms_limit=0.5, signal=1.0, max_abs_error=7.0)},
        layer_check=LayerCheck(verdict="pass", layers=53, inputs=4, steps=1.0),
    )
    timed = {"latency_s": {"p50": 1.0}, "requests": 9, "errors": 2, "concurrency": 3}
    text = default_screen(verify=verify, simulated=True, stand_in=True, copies_in_request=True, **timed)
    for words in (
        *("stand-in", "the simulator's", "2 requests failed", "3 requests at a time", "transfers inside"),
        *("synthetic inputs", "no timed answer was checked", "53 layers within 1 step", "within 50%"),
    ):
        assert words in text
    assert "7e+00" not in text


def test_of_many_shapes_the_slowest_are_shown():
    shapes = [ShapeResult(label=f"N={n}", tensors={}, requests=9, latency_s={"p50": n}) for n in range(300)]
    text = default_screen(by_shape=shapes, latency_s={"p50": 1.0})
    assert text.count("N=") == 8
    assert "N=299" in text and "292 faster" in text


def test_a_matrix_leads_with_its_winner_and_says_how_many_failed():
    cases = [
        CaseResult(id="threads=1", settings={"threads": 1}, rank=1),
        CaseResult(id="threads=2", settings={"threads": 2}, verdict="fail"),
    ]
    ranking = Ranking(metric="p50_s", winners=["threads=1"], scores={"threads=1": 0.002})
    text = terminal.styled(Result(verdict="fail", cases=cases, ranking=ranking), terse=True).plain
    assert text.startswith("Best by p50: threads=1")
    assert text.endswith("FAIL, in 1 of 2 cases; the best, threads=1, passed")


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
@pytest.mark.parametrize("width", [60, 80])
def test_a_terminal_gets_every_word_within_its_width(folder, width):
    result = read_run(folder / "result.json")
    result.folder = "out"
    text = screen.wrapped(terminal.styled(result, width=width), width).plain
    assert set(text.split()) == set(terminal.render(result).split())
    assert not [line for line in text.splitlines() if cell_len(line) > width and " " in line.strip()]


@given(st.text("ab名 \n", max_size=200), st.integers(5, 40))
def test_wrapping_splits_and_loses_no_word(text, width):
    lines = screen.wrapped(screen.plain(text), width).plain
    assert lines.split() == text.split()
    assert all(cell_len(line) <= width or len(line.split()) == 1 for line in lines.split("\n"))


def test_a_pipe_hears_little_of_a_short_job_and_sparsely_of_a_long_one(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    watcher = progress.Progress()
    watcher.notice(Finding(code="stand_in", severity="warning", message="the NPU is absent"))
    for phase in ("s: planning", "s: compiling", "s: loading the model"):
        watcher.phase(phase)
        watcher.tick()
    assert [line[9:] for line in capsys.readouterr().err.splitlines()] == ["s: compiling"]
    for second in range(600):
        now[0] = second
        if second > 300:
            watcher.progress(second / 600)
        watcher.tick()
    first, *lines = capsys.readouterr().err.splitlines()
    assert first == "! the NPU is absent"
    assert 5 <= len(lines) <= 10
    assert lines[0].endswith("s: loading the model") and "%" in lines[-1]


def test_help_groups_the_commands_by_job():
    text = CliRunner().invoke(cli, ["--help"]).output
    assert text.index("Check and measure a model:") < text.index("  run ") < text.index("Set up:")
    assert all(f"\n  {name} " in text for name in cli.commands)
