"""This plugin's own kinds of finding."""

# ruff: noqa: E501

from orchestra.plugin import FindingKind

# fmt: off
FINDINGS = (
    FindingKind("device_chosen", "none", "Which of the library's devices is used.", "Choose with device."),
    FindingKind("no_plugin", "none", "The provider has no plugin, so its options are passed on unchecked."),
    FindingKind("threads_not_passed", "none", "threads limits only the runtime's own pool.", "Give the provider's option in raw_options."),
    FindingKind("not_waited", "inconclusive", "Requests did not wait for the device, so only their launch may have been timed.", 'Use memory = "host".'),
    FindingKind("wait_waived", "none", "read_back = false vouches that a run returns after its work ends."),
)
# fmt: on
