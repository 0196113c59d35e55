"""Findings: checks of outputs."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Checks of outputs"

# fmt: off
ROWS = (
    Row("output_differs", "fail", "An output is wrong.", "orchestra verify --locate finds the node."),
    Row("layer_differs", "fail", "A layer is wrong for the inputs that the provider gave it.", "Send the saved test case to the provider's vendor."),
    Row("layers_not_checked", "refused", "The layer check could not decide, so only the outputs were judged.", as_warning="none"),
    Row("verify_inconclusive", "inconclusive", "An output could not be checked.", "Do as the hint says, or set verify = false."),
    Row("input_changed", "fail", "The provider wrote into an input.", "Copy the input for each request, and tell the vendor."),
    Row("partly_checked", "none", "An output passed, but is random or holds a few NaN, so not all of it was compared."),
    Row("fp16_overflow", "none", "A value overflows fp16 and changes an output, unless it is computed in fp32.", "Keep that part of the model in fp32."),
    Row("request_rejected", "inconclusive", "The reference rejects the request, so it may not be valid.", "Check the inputs' shapes and values."),
    Row("outputs_left_out", "none", "verify.outputs leaves some outputs unchecked."),
    Row("not_verified", "none", "A session has verify = false."),
    Row("check_stalled", "none", "A lane stood still during a check, which is not timed."),
    Row("models_not_compared", "none", "Each model of a matrix was checked only against itself.", "Set verify.against."),
    Row("node_located", "fail", "This node is the first to go wrong.", "Send the saved piece to the provider's vendor."),
    Row("nothing_to_locate", "none", "No output is wrong, so no node was looked for."),
    Row("not_located", "refused", "The wrong output could not be traced to a node.", as_warning="none"),
    Row("rounding_builds_up", "none", "No one node is wrong; rounding adds up.", "Use a higher precision."),
    Row("fault_vanishes", "none", "The fault goes away when inner tensors are exposed.", "Suspect a fusion, or reuse of memory."),
    Row("probe_crashed", "none", "Some probes for the node were lost."),
    Row("no_layers", "refused", "The layers could not be charted.", "Use the ONNX model.", as_warning="none"),
    Row("accuracy_lost", "none", "The layer at which most accuracy is lost.", "Keep it in a higher precision."),
    Row("no_cases", "refused", "The folder holds no test.", "Check its path."),
    Row("suite_unreadable", "refused", "A folder of tests cannot be listed.", "Check its permissions."),
    Row("cases_not_run", "inconclusive", "Some tests were not run.", "Run them again."),
    Row("known_unreadable", "refused", "The --known list cannot be read.", "Check its path."),
    Row("known_unused", "none", "A line of the --known list names no test.", "Remove it."),
    Row("known_passes", "none", "A test on the --known list now matches.", "Remove it from the list."),
)
# fmt: on
