"""This plugin's own kinds of finding."""

# ruff: noqa: E501

from orchestra.plugin import FindingKind

# fmt: off
FINDINGS = (
    FindingKind("wrong_library", "refused", "The library holds another provider.", "Name this provider's library."),
    FindingKind("address_option", "refused", "An option passes an address, which means nothing in another process.", "Remove it."),
    FindingKind("cuda_graph", "refused", "A setting does not suit a CUDA graph.", "Change it as the message says."),
    FindingKind("missing_package", "refused", "The worker's interpreter lacks a package that the option needs.", "Install it there."),
    FindingKind("missing_driver", "refused", "No NVIDIA driver lists the GPU.", "Install the driver."),
    FindingKind("user_stream", "none", "The worker makes the stream that the provider runs on."),
    FindingKind("waits_for_device", "none", "Each request still waits for the device."),
    FindingKind("stream_not_taken", "fail", "The provider runs on another stream than the one that it was given.", "Remove the option, or use another build."),
)
# fmt: on
