"""Findings: the config and the command line."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "The config and the command line"

# fmt: off
ROWS = (
    Row("usage", "refused", "The flags or arguments are not valid together.", "See the command's --help."),
    Row("config_missing", "refused", "The config does not exist.", "Check its path."),
    Row("config_is_folder", "refused", "The config's path is a folder.", "Name the file in it."),
    Row("config_unreadable", "refused", "The config cannot be read.", "Check its permissions."),
    Row("config_empty", "refused", "The config is empty.", "Start one with orchestra init."),
    Row("config_binary", "refused", "The config is not text.", "Save it as UTF-8."),
    Row("bad_toml", "refused", "The config is not valid TOML.", "Mend the line that is named."),
    Row("not_utf8", "none", "A text file was read as Windows-1252.", "Save it as UTF-8."),
    Row("bad_override", "refused", "An override is not KEY=VALUE.", "Write it as in dims.batch=4."),
    Row("unknown_key", "refused", "A key is unknown.", "Use one of those listed."),
    Row("missing_key", "refused", "A required key is missing.", "Add it."),
    Row("bad_value", "refused", "A value has the wrong type or range.", "Give what the message asks for."),
    Row("conflict", "refused", "Two settings cannot be used together.", "Keep one."),
    Row("set_twice", "refused", "Two settings give one entry different values.", "Keep one."),
    Row("limit", "refused", "The config is past a stated limit.", "Split it."),
    Row("unset_variable", "refused", "An environment variable that the config reads is not set.", "Set it."),
    Row("folder_missing", "refused", "A file is to be written in a folder that does not exist.", "Make the folder."),
    Row("reserved_entry", "refused", "A session entry that Orchestra needs is turned off.", "Remove the entry."),
    Row("misspelt_key", "refused", "An entry is misspelt or in the wrong table, so the runtime would ignore it. Only perf-test goes on.", "Spell it as suggested.", as_warning="none"),
    Row("switch_as_text", "refused", "A switch is a word, which the runtime reads as off. Only perf-test goes on.", "Write true or false, with no quotes.", as_warning="none"),
    Row("unknown_entry", "none", "An entry is not the runtime's, and is passed on for a provider or a custom operator.", "Check its spelling."),
    Row("setting_ignored", "inconclusive", "A setting that bears on the figures is not known to take effect.", "Mend it, or remove it."),
    Row("not_used", "none", "A setting has no part in this command or this session.", "Remove it, if nothing else uses the config."),
    Row("override_dropped", "none", "The command line or the matrix replaces a value."),
    Row("profiler_timed", "none", "The runtime's profiler slows the timed requests.", "Use profile = true."),
    Row("environment_conflict", "refused", "Sessions in one process disagree on a setting of the whole process.", 'Set run.isolation = "process".'),
    Row("nothing_to_verify", "refused", "The settings leave no output to check.", "Leave one in."),
    Row("unknown_output", "refused", "The model has no such output.", "Use one of those listed."),
    Row("not_for_suite", "refused", "A key does not apply to a folder of tests.", "Remove it."),
    Row("no_effect", "none", "A perf-test flag has no effect here.", "Remove it."),
    Row("empty_value", "none", "A perf-test entry has no value.", "Give it one."),
    Row("first_device", "none", "perf-test took the first of several devices.", "Choose with --select_ep_devices."),
    Row("not_fixed", "none", "perf-test cannot fix an axis that has no name."),
    Row("assumed", "none", "perf-test took 1 for an input's free dimensions.", "Give the input's shape."),
    Row("cached", "none", "perf-test reports the time of an earlier compilation."),
)
# fmt: on
