"""Findings: adapting a model."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Adapting"

# fmt: off
ROWS = (
    Row("not_adaptable", "refused", "The model, its data or its config is not one that adapt takes.", "Give one fp32 model, and at least five samples."),
    Row("no_recipe", "fail", "No conversion that the target takes stays within the limit.", "Raise --max-drop, or give samples more like the real ones."),
    Row("rewrite_left_out", "none", "A rewrite failed, or changed the answers, so the model goes on without it."),
    Row("only_rewritten", "none", "The model was rewritten, and not made smaller.", "Give --data."),
    Row("few_left_to_judge", "none", "The samples that did not shape the model leave its limit open.", "Add samples to the data, and verify the written config."),
    Row("formats_assumed", "none", "The plugin does not say what its device takes, so the usual forms were tried on it."),
)
# fmt: on
