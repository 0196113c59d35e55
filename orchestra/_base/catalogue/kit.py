"""Findings: checking a plugin."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Checking a plugin"

# fmt: off
ROWS = (
    Row("exists", "refused", "The new plugin's folder exists.", "Choose another."),
    Row("types", "fail", "A hook raised, or gave the wrong type.", "Follow the hook's signature."),
    Row("pure", "fail", "A pure hook touches the machine or its arguments.", "Move that into an open hook."),
    Row("repeatable", "fail", "A hook gives different results for the same arguments.", "Keep no state between calls."),
    Row("options", "fail", "The option table accepts too much or too little.", "Check its types and limits.", as_warning="none"),
    Row("release", "fail", "A hook leaves a resource behind.", "Release it after the yield.", as_warning="none"),
    Row("declined", "none", "The plugin refused a small model, which was not run."),
    Row("verified", "none", "The small models that ran and were right."),
    Row("unverified", "fail", "A small model was not shown to be right.", "Run orchestra verify on it."),
)
# fmt: on
