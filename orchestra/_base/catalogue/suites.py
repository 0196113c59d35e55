"""Findings: suites of tests."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Suites of tests"

# fmt: off
ROWS = (
    Row("cpu_fails_too", "fail", "The CPU provider fails the test too. In a built-in suite it is a warning.", "Check the test, and the runtime's version.", as_warning="none"),
    Row("unspecified", "none", "The answer differs from the CPU provider's where the specification defines none."),
    Row("disputed", "none", "The CPU provider and onnx.reference contradict each other, so the answer is not judged."),
    Row("all_declined", "fail", "The provider took none of the tests.", "Read its reasons, or widen --only."),
    Row("nothing_judged", "inconclusive", "No test that the provider took has an answer to judge it by.", "Run more tests."),
    Row("test_left_out", "none", "Writing a test crashed the CPU provider."),
    Row("baseline_partial", "none", "Some tests are in only one of the two runs."),
    Row("bug_report", "none", "Where the smallest failing model and its repro.py are."),
    Row("no_bug_report", "none", "Why a failure has no bug report."),
)
# fmt: on
