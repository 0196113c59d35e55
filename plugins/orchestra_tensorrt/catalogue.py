"""This plugin's own kinds of finding."""

# ruff: noqa: E501

from orchestra.plugin import FindingKind
from orchestra_cuda import catalogue as cuda

# fmt: off
FINDINGS = (
    *cuda.FINDINGS,
    FindingKind("missing_file", "refused", "A file or folder that an option names is missing.", "Check its path."),
    FindingKind("bad_profile", "refused", "The shape profile does not fit the model or dims.", "Change it as the message says."),
    FindingKind("no_profile", "none", "With no profile, the engine is built in the first request."),
    FindingKind("derived_profile", "none", "The engine's profile comes from dims."),
    FindingKind("built_precision", "none", "A compiled model keeps the precision that it was built in."),
    FindingKind("deprecated_option", "none", "TensorRT has deprecated the option.", "Use the one in the hint."),
    FindingKind("misspelt_operator", "inconclusive", "An operator to exclude looks misspelt, so it stayed on TensorRT.", "Spell it as the model does."),
    FindingKind("lanes_take_turns", "none", "Lanes of one session wait for each other.", "Use several sessions."),
    FindingKind("nodes_on_cuda", "none", "The CUDA provider runs the nodes that TensorRT left."),
    FindingKind("dla_unproven", "none", "Only TensorRT's build log can prove that the DLA ran the model.", "Set trt_detailed_build_log."),
    FindingKind("dla_unused", "fail", "TensorRT gave the DLA no layer.", "Read its reasons in log.jsonl."),
)
# fmt: on
