"""This plugin's own kinds of finding."""

# ruff: noqa: E501

from orchestra.plugin import FindingKind

# fmt: off
FINDINGS = (
    FindingKind("missing_option", "refused", "The NPU needs another option. It is a warning where the NPU is not known.", "Set it.", as_warning="none"),
    FindingKind("bad_file", "refused", "A file that an option names is missing or malformed.", "Mend it."),
    FindingKind("unknown_value", "none", "The config file has a value that AMD does not document.", "Check it."),
    FindingKind("not_activated", "none", "The conda environment is not activated.", "Activate it, if compiling fails."),
    FindingKind("fixed_cache_key", "none", "What another program compiled under that key may be reused. The check of outputs shows it.", "Remove cache_key."),
    FindingKind("stale_cache", "refused", "The folder that cache_key names was compiled for other weights.", "Remove cache_key, or delete the folder."),
    FindingKind("unsupported_precision", "none", "This NPU takes only quantised models. Placement shows what it took.", "Quantise the model."),
    FindingKind("dynamic_shape", "none", "A dynamic shape may keep nodes off the NPU.", "Fix it in dims."),
    FindingKind("control_flow", "none", "Subgraphs stay on the CPU.", "Export the model without control flow."),
    FindingKind("opset", "none", "The model's opset is not the one that AMD recommends."),
)
# fmt: on
