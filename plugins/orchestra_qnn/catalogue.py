"""This plugin's own kinds of finding."""

from orchestra.plugin import FindingKind

# fmt: off
FINDINGS = (
    FindingKind("missing_option", "refused", "An option needs another.", "Set both."),
    FindingKind("chip_assumed", "none", "No chip is named, so a default one is simulated.", "Set soc_model."),
    FindingKind("fp32_simulated", "inconclusive", "A float model was taken in fp32.", "Name a later chip."),
    FindingKind("chip_unchecked", "none", "The simulator loads a compiled model whatever chip it is for."),
)
# fmt: on
