"""From the old tool's options to a config's tables, for all but the provider and the inputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestra._base.findings import RefusedError
from orchestra._config.tables import merge
from orchestra._perf_test.announcements import MOST_BACKOFF, thread_announcements
from orchestra._perf_test.flags import CommandLine, mistake, spelt, warning
from orchestra.plugin import Finding

SESSION = "model"

_FLAGS_BY_KEY = {
    "dims": "f",
    "inputs": "data_shape",
    "session_config": "C",
    "device": "i",
    "options": "i",
    "raw_options": "i",
    "compile": "compile_ep_context",
    "custom_ops": "R",
    "library": "plugin_ep_libs",
    "provider": "e",
}


@dataclass(frozen=True)
class SessionPart:
    """A part holds some of a session's keys, with what the user should hear of them."""

    keys: dict[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    announcements: tuple[str, ...] = ()
    """The old tool prints these lines on stdout before its figures."""

    def __add__(self, other: SessionPart) -> SessionPart:
        return SessionPart(
            merge(self.keys, other.keys),
            self.findings + other.findings,
            self.announcements + other.announcements,
        )


def run_table(command: CommandLine) -> dict[str, Any]:
    length = {"requests": command["r"]} if command["m"] == "times" else {"duration": command["t"]}
    # Every lane meets every shape before the timing in any case, which is the old tool's warm-up.
    return {**length, "warmup": 0, "seed": max(0, command["S"])}


def session_part(command: CommandLine) -> SessionPart:
    compiles = "embedded" if command["compile_binary_embed"] else command["compile_ep_context"]
    keys = {
        "cpu_nodes": "allow",  # The old tool has no such limit, and no flag that could lift one.
        "model": _absolute(command.model),
        "concurrency": command["c"],
        "optimization": command["o"],
        "custom_ops": command["R"],
        "compile": compiles,
        "session_options": _session_options(command),
        "session_config": _session_config(command),
        "run_config": _set({"memory.enable_memory_arena_shrinkage": command["shrink_arena_between_runs"]}),
    }
    return SessionPart(_set(keys), tuple(_entry_warnings(command["C"])), tuple(thread_announcements(command)))


def in_flag_terms(finding: Finding, command: CommandLine) -> Finding:
    """Name the option at fault, since the user wrote no config."""
    key = finding.key.removeprefix(f"sessions.{SESSION}").removeprefix(".")
    table, _, name = key.partition(".")
    if finding.severity == "info":  # An assumption names its own subject.
        key = ""
    elif (flag := _FLAGS_BY_KEY.get(table)) and flag in command:
        key = f"{spelt(flag)} {name.removesuffix('.shapes')}".strip()
    return replace(finding, key=key, hint=finding.hint.replace("in log.jsonl", "in the log above"))


def _session_options(command: CommandLine) -> dict[str, Any]:
    return _set(
        {
            "enable_cpu_mem_arena": False if command["A"] else None,
            "enable_mem_pattern": False if command["M"] or command["P"] else None,
            "execution_mode": command["P"] and "parallel",
            # `threads` would also limit a provider's own pool, which -x does not.
            "intra_op_num_threads": command["x"] or None,
            "inter_op_num_threads": command["y"] or None,
            "enable_profiling": command["p"] and True,
            "profile_file_prefix": _in_existing_folder(command, "p"),
            "optimized_model_filepath": _in_existing_folder(command, "u"),
            "log_severity_level": command["v"] and 0,
        }
    )


def _session_config(command: CommandLine) -> dict[str, str]:
    def unless_negative(name: str) -> int | None:
        return int(command[name]) if command[name] >= 0 else None

    saved, backoff = "session.optimized_model_external_initializers", command["spin_backoff_max"]
    implied = {
        "z": ("session.set_denormal_as_zero", 1),
        "T": ("session.intra_op_thread_affinities", command["T"]),
        "D": ("session.intra_op.allow_spinning", 0),
        "Z": ("session.force_spinning_stop", 1),
        "spin_duration_us": ("session.intra_op.spin_duration_us", unless_negative("spin_duration_us")),
        "spin_backoff_max": ("session.intra_op.spin_backoff_max", backoff and min(backoff, MOST_BACKOFF)),
        "opt_data": (f"{saved}_file_name", command["opt_data"]),
        "opt_weight_min_size": (f"{saved}_min_size_in_bytes", unless_negative("opt_weight_min_size")),
        "opt_save_prepacks": ("session.save_external_prepacked_constant_initializers", 1),
    }
    entries = dict(command["C"])
    for name, (key, value) in implied.items():
        if name in command and value is not None and entries.setdefault(key, str(value)) != str(value):
            raise RefusedError(
                mistake(name, f"sets {key}, and -C gives it another value\nKeep one of the two.")
            )
    return entries


def _entry_warnings(entries: dict[str, str]) -> Iterator[Finding]:
    for key, value in entries.items():
        if not value:
            yield warning("C", f'"{key}" is given an empty value', "empty_value")


def _in_existing_folder(command: CommandLine, name: str) -> str | None:
    if name not in command:
        return None
    path = _absolute(command[name])
    if not Path(path).parent.is_dir():
        raise RefusedError(mistake(name, f"there is no folder {Path(path).parent}"))
    return path


def _absolute(path: str) -> str:
    return str(Path(path).absolute())


def _set(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value not in (None, "", {})}
