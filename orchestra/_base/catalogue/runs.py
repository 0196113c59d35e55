"""Findings: processes and files."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Processes and files"

# fmt: off
ROWS = (
    Row("crash", "crashed", "A process died.", "Read its last lines, and log.jsonl."),
    Row("hang", "crashed", "A process passed its deadline.", "Raise the timeout that is named, if the work is only slow."),
    Row("out_of_memory", "crashed", "The worker was stopped before memory ran out.", "Use a smaller model or fewer lanes."),
    Row("no_process", "crashed", "The system would not start a process.", "Free memory, or raise the limit on processes."),
    Row("internal_error", "crashed", "Orchestra itself raised.", "Report it, with log.jsonl."),
    Row("interrupted", "interrupted", "The run was stopped by Ctrl-C."),
    Row("terminated", "interrupted", "The run was stopped by a signal, and exits with 143."),
    Row("unfinished", "interrupted", "The stored run never finished.", "Resume it, if it is a soak."),
    Row("in_progress", "interrupted", "The stored run is still going."),
    Row("write_failed", "refused", "A file could not be written.", "Make room, or check the folder's permissions."),
    Row("out_exists", "refused", "The output path is taken.", "Name another."),
    Row("out_unwritable", "refused", "The output path cannot be written.", "Name another."),
    Row("cache_unwritable", "refused", "The cache cannot be written.", "Make room, or move the cache."),
    Row("folder_in_use", "refused", "Another run is using the folder.", "Wait for it, or stop it."),
    Row("result_locked", "none", "Another program has locked result.json, which is out of date.", "Close it there."),
    Row("no_result", "refused", "A stored run cannot be read.", "Check its path."),
    Row("bad_result", "refused", "A stored run is damaged."),
    Row("newer_format", "refused", "A newer Orchestra stored the run.", "Upgrade."),
    Row("journal_damaged", "inconclusive", "Lines of the journal are lost, and may have held a fault.", "Run it again."),
)
# fmt: on
