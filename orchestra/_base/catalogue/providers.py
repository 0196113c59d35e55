"""Findings: providers and placement."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Providers and placement"

# fmt: off
ROWS = (
    Row("unknown_provider", "refused", "No plugin is installed for the provider.", "See orchestra providers."),
    Row("unknown_chip", "refused", "The provider cannot compile for a chip of that name.", "Use one of those listed."),
    Row("no_compiler", "inconclusive", "A target's compiler cannot run on this machine.", "Install it, or use --lab."),
    Row("provider_claimed_twice", "refused", "Two plugins claim one name.", "Uninstall one."),
    Row("orchestra_version", "refused", "The plugin needs another version of Orchestra.", "Upgrade one of the two."),
    Row("plugin_error", "crashed", "The plugin raised, or broke a hook's contract.", "Run orchestra plugin check, and tell its author."),
    Row("absent", "refused", "The provider or the device is not here.", "Install it, or name a stand-in in if_missing."),
    Row("stand_in", "none", "The session ran on a stand-in that if_missing names.", "--strict refuses stand-ins."),
    Row("simulated", "none", "The device is simulated, so no limit on time or memory can pass.", "Run on the device."),
    Row("provider_lost", "crashed", "The provider's devices changed after a crash.", "Check the driver."),
    Row("unknown_device", "refused", "The provider has no such device.", "Use one of those listed."),
    Row("unknown_option", "refused", "The provider has no such option.", "Use one of those listed."),
    Row("duplicate_option", "refused", "One option is given under two spellings.", "Keep one."),
    Row("bad_option", "refused", "An option's value is not valid.", "See the provider's page."),
    Row("conflicting_options", "refused", "Two options contradict each other.", "Keep one."),
    Row("unsupported_option", "refused", "This version or device lacks the option.", "Remove it."),
    Row("ignored_option", "refused", "The provider would ignore the option. It is a warning where the same work is done either way.", "Remove it.", as_warning="none"),
    Row("unchecked_option", "refused", "A raw option is passed on unchecked. It is an error where Orchestra must know its value.", "Give it in options.", as_warning="none"),
    Row("library_unused", "refused", "The provider loads no library that you name.", "Remove library."),
    Row("library_missing", "refused", "The custom_ops library does not exist, or does not load.", "Check its path."),
    Row("no_python", "refused", "The worker's interpreter cannot be run.", "Check python."),
    Row("bad_python", "refused", "The interpreter cannot start a worker.", "Use Python 3.10 or later, with numpy."),
    Row("no_runtime", "refused", "The interpreter cannot import onnxruntime.", "Install it there."),
    Row("old_runtime", "refused", "ONNX Runtime is too old.", "Upgrade it."),
    Row("two_runtimes", "refused", "Two packages of ONNX Runtime share one folder.", "Uninstall both, and install one.", as_warning="none"),
    Row("load_failed", "fail", "The provider could not load the model.", "Read the runtime's message.", outcome="unsupported"),
    Row("unsupported_types", "refused", "The model has types that cannot be passed from Python.", outcome="unsupported"),
    Row("bind_failed", "fail", "The buffers could not be bound.", 'Try memory = "host".'),
    Row("memory_unavailable", "refused", "That kind of memory cannot be allocated.", 'Use memory = "host".'),
    Row("unsupported_memory", "refused", "The provider has no such memory.", 'Use memory = "host".'),
    Row("memory_unused", "inconclusive", "The session used host memory, not the kind that was asked for.", 'Use memory = "host".'),
    Row("host_memory", "none", "On this device, the memory asked for is ordinary host memory."),
    Row("replayed_buffers", "refused", "A captured graph cannot be given other buffers.", "Turn graph capture off."),
    Row("declared_shape_wrong", "none", "An output's declared shape is wrong, so it is not pre-allocated.", "Mend the model."),
    Row("cache_in_use", "none", "A provider's cache holds earlier work, which may shorten the load.", "Empty it to time a cold load."),
    Row("runtime_warning", "none", "The runtime logged warnings.", "Read log.jsonl."),
    Row("provider_dropped", "fail", "The runtime left the provider out of the session.", "Read the runtime's message.", outcome="not_offloaded"),
    Row("no_nodes", "fail", "The provider took no node.", "Read its reasons.", outcome="not_offloaded"),
    Row("cpu_nodes", "fail", "Nodes ran on the CPU. It is an error past what cpu_nodes allows.", "Read the reasons, or raise cpu_nodes.", as_warning="none", outcome="not_offloaded"),
    Row("cpu_share_unknown", "inconclusive", "It cannot be told whether the CPU's share of the work is within cpu_nodes.", "Read the reasons, or raise cpu_nodes."),
    Row("nodes_unproved", "none", 'Nothing proves that the device ran the model, which cpu_nodes = "allow" accepts.'),
    Row("nodes_unknown", "inconclusive", "Nothing proves that the device ran the model.", 'Set cpu_nodes = "forbid", or use a newer runtime.'),
    Row("reasons_unknown", "none", "Why nodes are on the CPU could not be learnt."),
    Row("cpu_forbidden", "refused", "cpu_nodes forbids the CPU, which is the provider.", "Remove cpu_nodes."),
    Row("placement_unknown", "refused", "The runtime does not say where a .ort model's nodes run.", "Use the ONNX model."),
)
# fmt: on
