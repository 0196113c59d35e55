"""This plugin's own kinds of finding."""

# ruff: noqa: E501

from orchestra.plugin import FindingKind

# fmt: off
FINDINGS = (
    FindingKind("unsupported_precision", "refused", "The device cannot compute in that precision.", "Use one of those listed."),
    FindingKind("unconfirmed_precision", "inconclusive", "The CPU may lack that precision, and would then compute in fp32.", "Use the plugin flavour, or FP32."),
    FindingKind("default_precision", "none", "OpenVINO is asked for fp32, where by itself it would use bf16.", "Set precision."),
    FindingKind("reduced_precision", "none", "The execution mode that you set computes in bf16.", "Set precision."),
    FindingKind("dynamic_shape", "none", "The NPU needs bounds for a dimension. Placement shows what it took.", "Fix it in dims."),
    FindingKind("unbounded_shape", "refused", "Intel's NPU compiler takes no dimension without a bound.", "Fix it in dims."),
    FindingKind("npu_rejected", "fail", "Intel's NPU compiler rejected the model.", "Change the node that it names."),
    FindingKind("bad_reshape", "refused", "reshape_input does not fit the model.", "Change it as the message says."),
    FindingKind("reshape_on_context", "refused", "A compiled model cannot be reshaped.", "Compile the original again."),
    FindingKind("cannot_compile", "refused", "This flavour or device cannot compile a model.", "Name one device, or use the plugin flavour."),
    FindingKind("cannot_load_context", "refused", "The built-in flavour cannot load a compiled model on the CPU.", "Use the plugin flavour."),
    FindingKind("auto_fallback_off", "none", "AUTO is told not to serve requests on the CPU meanwhile."),
    FindingKind("moved_to_cpu", "fail", "The NPU could not compile the model, and OpenVINO moved it to the CPU.", "Read log.jsonl."),
    FindingKind("code_page", "none", "The model's path has a letter that the code page lacks.", "Move the model, if it fails to load."),
)
# fmt: on
