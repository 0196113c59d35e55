"""Findings: the causes of a failure."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Causes"

# fmt: off
ROWS = (
    Row("range_clips", "none", "A quantiser's range is too narrow for the data.", "Calibrate on samples like these."),
    Row("range_too_wide", "none", "A quantiser's range is far wider than the data.", "Calibrate by percentile."),
    Row("huge_scale", "none", "A mask's fill value was quantised.", "Bound it, and calibrate again."),
    Row("unlike_parts", "none", "One scale covers parts of very different sizes.", "Keep the tensor in float, or split it."),
    Row("one_weight_scale", "none", "Weights whose channels differ have one scale.", "Give each channel its own."),
    Row("too_few_bits", "none", "No range is wrong, but the activations' rounding adds up.", "Give them 16 bits."),
    Row("too_large_for_fp16", "none", "A value of an fp32 model overflows in its fp16 conversion, or on an fp16 device.", "Keep that part in fp32."),
    Row("int8_saturation", "none", "Products of 8-bit weights saturate on a CPU without VNNI.", "Use 7-bit weights."),
    Row("optimiser_fault", "none", "The failure goes away with less graph optimisation.", "Set optimization, or turn the pass off."),
    Row("free_dimensions", "none", "The provider takes more of the model with fixed shapes.", "Set dims."),
    Row("device_lacks", "none", "The provider seems to lack a type or an operator.", "Export the model without it."),
    Row("cause_unknown", "none", "The search for a failure's cause took too long."),
)
# fmt: on
