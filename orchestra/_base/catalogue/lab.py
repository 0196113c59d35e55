"""Findings: labs."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Labs"

# fmt: off
ROWS = (
    Row("no_dask", "refused", "The lab extra is not installed.", "Install it."),
    Row("no_lab", "refused", "The lab's folder is missing, or is not a lab's.", "Check its path."),
    Row("lab_credentials", "refused", "The lab's credentials cannot be used.", "Copy the lab's folder again."),
    Row("lab_address", "refused", "The lab's address cannot be used.", "Check the host and the port."),
    Row("lab_unreachable", "refused", "No scheduler answers.", "Start it, and check the address."),
    Row("lab_unencrypted", "none", "The lab has no TLS.", "Use a lab's folder."),
    Row("lab_lost", "crashed", "The scheduler was lost.", "Start it again, and use --resume."),
    Row("lab_files", "refused", "A file cannot be put in place on a machine.", "Make room there."),
    Row("no_machine", "refused", "The lab has no such machine.", "See orchestra lab status."),
    Row("machine_unfit", "refused", "A machine cannot serve the run. It is a warning where another can.", as_warning="none"),
    Row("machine_error", "refused", "A machine could not do what it was asked.", "Read its log."),
    Row("machine_lost", "crashed", "A machine was lost. It is a warning where the work was done again.", "Run it on that machine again.", as_warning="inconclusive"),
    Row("survey_failed", "refused", "A machine's providers could not be tried.", "Run orchestra providers there."),
    Row("name_taken", "refused", "A machine or a plugin has that name already.", "Choose another."),
    Row("bad_name", "refused", "A name cannot be used for a file or a plugin.", "Choose another."),
    Row("secret_in_config", "refused", "The config spells out a secret, which never travels.", "Read it from an environment variable."),
    Row("not_for_a_lab", "refused", "A setting would write a file that stays on the machine.", "Remove it."),
    Row("own_path", "refused", "A library or interpreter that the config names is not on the machine.", "Put it there, or remove the key."),
    Row("file_unreadable", "refused", "A file to send cannot be read.", "Check its permissions."),
    Row("file_changed", "refused", "A file changed while it was being sent.", "Run it again."),
    Row("files_lost", "crashed", "Files did not come back from a machine. It is a warning where only logs and evidence are lost.", "Use --resume.", as_warning="none"),
    Row("soak_left", "none", "The soak carries on, on its machine.", "Collect it with --resume."),
)
# fmt: on
