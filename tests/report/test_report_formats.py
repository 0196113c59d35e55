import csv
import io
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from orchestra._report import formats
from orchestra._report.content import plots
from orchestra._result.comparison import Comparison, SessionComparison
from orchestra._result.outputs import OutputCheck, VerifyResult
from orchestra._result.run import CaseResult, Ranking, Result
from orchestra._result.session import (
    Interference,
    OperatorCost,
    PacingResult,
    Profile,
    RateTrial,
    SessionResult,
    ShapeResult,
    TensorResult,
)
from orchestra._result.soak import Diagnosis, Incident, Point, SessionPoint, SoakResult, Usage
from orchestra._stats.histogram import Histogram
from orchestra.plugin import Finding

HOSTILE = (
    '=1+1 <script>alert(1)</script> a|b $x$ $\\frac{$ [l](u) *e* "q" &amp; \x1b[31m\x00\u202e\ud800\r\n# 名'
)
STAND_IN = {"stand_in": True, "requested": {"provider": "openvino", "device": "NPU"}}


def session(latencies_s=(0.001, 0.002, 0.004), **fields):
    histogram = Histogram()
    histogram.add(latencies_s)
    measured = {"latency_s": histogram.summary(), "histogram": histogram.to_json(), "load_s": 0.1}
    return SessionResult(**{"provider": "cpu", "requests": histogram.count, **measured, **fields})


def run_of(verdict="pass", name="s", case=None, **fields):
    case = CaseResult(verdict=verdict, sessions={name: session(**fields)}, **(case or {}))
    return Result(verdict=verdict, source="ship.toml", cases=[case])


def soak_of(name="s", lives=(0, 0, 1, 1), **fields):
    figures = {name: SessionPoint(p50_s=0.001, p99_s=0.002, throughput_per_s=5, errors=0)}
    series = [
        Point(t_s=t, requests=t, life=life, usage=Usage(rss_bytes=1000 * t), sessions=figures)
        for t, life in enumerate(lives, 1)
    ]
    return SoakResult(duration_s=4, interval_s=1, series=series, **fields)


def everything(text):
    """A result with this text wherever a user's can appear."""
    figures = session().latency_s
    trial = RateTrial(rate_per_s=5, passed=False, requests=3, dropped=0, latency_s=figures)
    incident = Incident(kind="crash", t_s=2.5, time="noon", message=text)
    findings = [Finding(code="c", message=text, key=text, hint=text)]
    result = run_of(
        "fail",
        text,
        {
            "id": text,
            "settings": {text: text},
            "findings": findings,
            "soak": soak_of(text, incidents=[incident]),
        },
        model=text,
        device=text,
        chain=[{"name": text, "options": {text: text}}],
        nodes={text: 1},
        tensors={text: TensorResult(shape=[text])},
        by_shape=[ShapeResult(label=text, tensors={}, requests=3, latency_s=figures)],
        verify=VerifyResult(verdict="fail", outputs={text: OutputCheck(verdict="fail", reason=text)}),
        pacing=PacingResult(rate_per_s=5, arrivals="poisson", trials=[trial]),
        interference=Interference(alone_case=text, alone_p50_s=1, together_p50_s=2, slowdown=2),
        profile=Profile(
            trace=text,
            requests=1,
            operators=[OperatorCost(operator=text, provider=text, seconds=1, share=1, calls=1)],
        ),
    )
    result.source, result.host = text, {"cpu": text}
    result.ranking = Ranking(metric="p50_s", winners=[text], scores={text: 0.002})
    compared = SessionComparison(a=text, b=text, reason=text, round_ratios=[1.0, 1.1])
    result.comparison = Comparison(a=text, b=text, max_slowdown=0.05, sessions=[compared])
    return result


def report(result, name):
    return formats.render(result, name).decode()


def rows(result):
    return list(csv.DictReader(io.StringIO(report(result, "csv"), newline="")))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def rendered_markdown(result):
    return Page(MarkdownIt().enable(["table", "strikethrough"]).render(report(result, "markdown")))


@pytest.mark.parametrize("name", formats.NAMES)
def test_no_control_character_reaches_a_report(name):
    text = report(everything(HOSTILE), name).replace("\r\n", "\n")
    assert "alert(1)" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


def test_hostile_names_stay_text_in_html():
    page, tame = (Page(report(everything(text), "html")) for text in (HOSTILE, "tame"))
    assert page.tags == tame.tags
    assert '<script>alert(1)</script> a|b $x$ $\\frac{$ [l](u) *e* "q" &amp; \\x1b' in page.text


def test_hostile_names_survive_json_and_junit():
    assert list(json.loads(report(everything(HOSTILE), "json"))["cases"][0]["sessions"]) == [HOSTILE]
    root = ElementTree.fromstring(formats.render(everything(HOSTILE), "junit"))
    assert "<script>" in root.find("testsuite").get("name")


@given(st.just(HOSTILE) | st.text("ab1 \n\\`*_[]()<>|&$~#@!-+.=:", min_size=1).filter(str.strip))
def test_no_name_changes_the_structure_of_markdown(name):
    page, tame = (rendered_markdown(everything(text)) for text in (name, "tame"))
    assert [tag for tag in page.tags if tag != "br"] == [tag for tag in tame.tags if tag != "br"]
    assert name.strip().splitlines()[0][:40].strip() in page.text


@pytest.mark.parametrize("name", [HOSTILE, "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\n=1"])
def test_no_csv_cell_is_a_formula(name):
    table = list(csv.reader(io.StringIO(report(everything(name), "csv"), newline="")))
    assert len(table) == 3
    assert not [cell for row in table for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


def test_csv_has_a_row_for_each_session_and_shape():
    shapes = [ShapeResult(label=f"N={n}", tensors={}, requests=n, latency_s={"p50": n / 8}) for n in (1, 2)]
    whole, first, second = rows(run_of(by_shape=shapes, throughput_per_s=12.5))
    assert (whole["shape"], whole["requests"], whole["throughput_per_s"]) == ("", "3", "12.5")
    assert (first["shape"], first["p50_s"], first["throughput_per_s"]) == ("N=1", "0.125", "")
    assert "p99" in second["too_few_samples"]


@pytest.mark.parametrize("name", formats.NAMES)
@pytest.mark.parametrize("case", [{}, {"id": "test_relu", "outcome": "match"}], ids=["run", "tree"])
def test_a_stand_in_is_announced(name, case):
    announcement = {"json": '"stand_in": true', "csv": '"true","openvino NPU"'}.get(name, "stand-in")
    assert announcement in report(run_of(case=case, **STAND_IN), name).lower().replace("npu", "NPU")
    assert announcement not in Page(report(run_of(case=case), name).split("</style>")[-1]).text.lower()


@pytest.mark.parametrize("name", formats.NAMES)
@pytest.mark.parametrize("verdict", ["refused", "crashed"])
def test_a_run_that_measured_nothing_says_why(name, verdict):
    findings = [Finding(code="c", message="the reason")]
    unloaded = CaseResult(verdict=verdict, findings=findings, sessions={"s": SessionResult()})
    for result in (Result(verdict=verdict, findings=findings), Result(verdict=verdict, cases=[unloaded])):
        text = report(result, name)
        assert "the reason" in text
        assert verdict in text.lower()


def test_the_page_leads_with_the_verdict_and_needs_nothing_else():
    text = report(everything("tame"), "html")
    page = Page(text)
    assert "<h1><b>FAIL</b>" in text
    order = ["Placement", "Outputs", "Latency", "Latency against rate", "Matrix", "Interference", "Profile"]
    assert re.findall("<h2>(.*)</h2>", text)[:9] == ["Comparison", *order, "Soak"]
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert all(value.startswith("#") for key, value in page.attributes if key.endswith(("href", "src")))
    ids = [value for key, value in page.attributes if key == "id"]
    assert len(ids) == len(set(ids))


def test_a_single_request_can_be_drawn():
    assert Page(report(run_of(latencies_s=[0.001]), "html")).tags.count("svg") == 2


@given(st.lists(st.floats(1e-7, 100), min_size=1, max_size=50))
def test_the_distribution_holds_every_request(latencies_s):
    bars, tail = (chart.series[0].points for chart in plots.distributions(run_of(latencies_s=latencies_s)))
    assert sum(share for _, share in bars) / 2 == pytest.approx(100)
    assert tail[-1] == pytest.approx((len(latencies_s), max(latencies_s)), rel=0.01)


def test_a_matrix_over_rate_gives_a_curve_for_each_other_setting():
    cases = [
        CaseResult(
            settings={"threads": threads, "rate": rate},
            sessions={"s": session([rate / 1000], pacing=PacingResult(rate_per_s=rate, arrivals="poisson"))},
        )
        for threads in (1, 2)
        for rate in (20, 10)
    ]
    charts = plots.rates(Result(cases=cases))
    assert [chart.title for chart in charts] == ["threads=1: s", "threads=2: s"]
    assert charts[0].series[0].points == [(10, 0.01), (20, 0.02)]


def test_a_soak_marks_incidents_and_never_joins_two_workers():
    soak = soak_of(incidents=[Incident(kind="crash", t_s=2.5, time="noon", message="died")])
    charts = plots.soak(run_of().cases[0], soak)
    assert all(chart.marks == [(2.5, "1")] for chart in charts)
    assert [value for _, value in charts[-1].series[0].points] == [0, 1000, None, 0, 1000, None]


@pytest.mark.parametrize("name", formats.NAMES)
def test_an_undecided_soak_says_what_was_undecided(name):
    soak = soak_of(diagnoses={"descriptors": Diagnosis(verdict="inconclusive", message="too short to judge")})
    assert "too short to judge" in report(run_of("inconclusive", case={"soak": soak}), name)


def failed_tests(result):
    tests = ElementTree.fromstring(formats.render(result, "junit")).iter("testcase")
    return [test.get("name") for test in tests if {"failure", "error"} & {child.tag for child in test}]


def test_in_junit_a_leak_fails_once_and_drift_only_warns():
    diagnoses = {name: Diagnosis(verdict="fail", message="it grew") for name in ("threads", "drift")}
    case = {
        "soak": soak_of(diagnoses=diagnoses),
        "findings": [Finding(code="threads_leak", message="it grew")],
    }
    assert failed_tests(run_of("fail", case=case)) == ["threads"]


def test_a_slowdown_shows_in_every_format():
    slower = SessionComparison(a="s", b="s", verdict="fail", ratio=1.25, interval=[1.2, 1.3])
    result = Result(
        verdict="fail",
        cases=[CaseResult(id=side, sessions={"s": session()}) for side in "AB"],
        comparison=Comparison(a="old.toml", b="new.toml", max_slowdown=0.05, sessions=[slower]),
    )
    for name in set(formats.NAMES) - {"json"}:
        assert "more than the 5% allowed" in report(result, name)
    assert failed_tests(result) == ["s"]
    assert [row["b_over_a"] for row in rows(result)] == ["", "1.25"]
