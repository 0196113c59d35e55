"""Findings: measuring, comparing and soaking."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Measuring, comparing and soaking"

# fmt: off
ROWS = (
    Row("request_failed", "fail", "Requests failed. It is a warning where require allows some.", "Read the runtime's message.", as_warning="none"),
    Row("dropped", "fail", "Arrivals waited too long for a lane. It is a warning where require allows some.", "Lower the rate, or add lanes.", as_warning="none"),
    Row("overloaded", "inconclusive", "The rate was not served, so latency grows with the run's length.", "Lower the rate, or add lanes."),
    Row("no_rate", "fail", "No rate meets the limits. It is a warning on a simulator, where none is looked for.", "Loosen the limits.", as_warning="inconclusive"),
    Row("not_waited", "inconclusive", "Requests did not wait for the device, so only their launch was timed.", 'Use memory = "host".'),
    Row("read_back", "none", "Each request copies an output to the host, to wait for the device."),
    Row("loop_cost", "none", "The measuring loop adds a notable share to the latency."),
    Row("gil_waits", "none", "Waits for Python's GIL are likely to lengthen the tail.", "Use fewer lanes in a process."),
    Row("too_many_threads", "none", "The sessions' threads outnumber the cores, so requests wait for each other.", "Lower threads or concurrency."),
    Row("shape_memory", "none", "Each new shape keeps memory, so a service that takes any size may keep growing.", "Pad inputs to a few sizes."),
    Row("host_busy", "none", "Other work on the host may have slowed the run.", "Run on a quiet machine."),
    Row("unstable", "none", "The median had not settled by run.max_duration.", "Raise it."),
    Row("suspended", "none", "The run was suspended for a time that no figure counts."),
    Row("throttling", "none", "The device's clock fell as latency rose.", "Check its cooling and power limit."),
    Row("device_idle", "inconclusive", "The device sat idle under load, so the work was probably done elsewhere.", "Look for a fallback inside the provider."),
    Row("gauge_failed", "none", "A gauge could not be read, so no limit on it can pass."),
    Row("profile_failed", "fail", "The runtime's trace could not be taken or read.", "Remove profile."),
    Row("short_company", "inconclusive", "One session finished early, so the others were timed partly without it.", "Use run.duration, not run.requests."),
    Row("unequal_work", "none", "The cases of a matrix do different work.", "Compare them only where that is meant."),
    Row("cases_left", "inconclusive", "Some cases of a matrix did not run.", "Run it again."),
    Row("not_comparable", "refused", "A side cannot be compared.", "Give a config, a model or a timed run."),
    Row("no_common_session", "refused", "The sides have no session name in common.", "Name the sessions alike."),
    Row("unmatched_session", "inconclusive", "A session is on only one side, and was not compared.", "Name the sessions alike."),
    Row("workload_differs", "inconclusive", "The sides do different work.", "Give both the same inputs and load."),
    Row("host_differs", "none", "The sides ran on different hosts."),
    Row("version_differs", "none", "The sides ran with different versions."),
    Row("stored_run", "none", "A side is a stored run, so the interval leaves out the host's drift.", "Compare configs."),
    Row("cut_short", "none", "A stored side ended early."),
    Row("memory_leak", "fail", "Memory grows without bound.", "Send the report to the provider's vendor."),
    Row("device_memory_leak", "fail", "The device's memory grows without bound.", "Send the report to the provider's vendor."),
    Row("handles_leak", "fail", "Open files or handles grow without bound.", "Send the report to the provider's vendor."),
    Row("threads_leak", "fail", "Threads grow without bound.", "Send the report to the provider's vendor."),
    Row("tracing_growth", "none", "Each session runs alone for a while, to find which one grows."),
    Row("drift", "none", "Latency rose during the soak.", "Add a limit on drift to require."),
    Row("mostly_paused", "none", "Pauses between intervals took over a quarter of the soak. Leaks are judged by request.", "Raise soak.interval."),
    Row("restarts_spent", "crashed", "The soak crashed more often than soak.max_restarts.", "Read the incidents."),
    Row("metrics_port", "refused", "The port for metrics is not free.", "Choose another."),
    Row("not_a_soak", "refused", "The folder holds no run that can be resumed.", "Check its path."),
    Row("nothing_left", "refused", "The run has nothing left to resume."),
    Row("config_changed", "refused", "The config differs from the one that the run began with.", "Resume with the stored one."),
    Row("secret_changed", "refused", "A secret differs from the one that the run began with.", "Set it as before."),
    Row("model_changed", "refused", "The model changed after the run began.", "Restore it, or start a new run."),
    Row("provider_changed", "refused", "The provider changed after the run began.", "Restore it, or start a new run."),
    Row("inputs_changed", "refused", "The inputs changed after the run began.", "Restore them, or start a new run."),
    Row("host_changed", "none", "The host changed before the soak was resumed."),
)
# fmt: on
