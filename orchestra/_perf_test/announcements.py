"""The lines in which the old tool confirms its threading options, in its order and its words."""

from __future__ import annotations

from collections.abc import Iterator

from orchestra._perf_test.flags import CommandLine

MOST_BACKOFF = 64


def thread_announcements(command: CommandLine) -> Iterator[str]:
    if command["x"]:
        yield f"Setting intra_op_num_threads to {command['x']}"
    if command["T"]:
        yield f"Setting intra op thread affinity as {command['T']}"
    yield from _spinning(command)
    if command["Z"]:
        yield "Disabling intra-op thread spinning between runs"
    if command["y"]:
        yield f"Setting inter_op_num_threads to {command['y']}"


def _spinning(command: CommandLine) -> Iterator[str]:
    if command["D"]:
        yield "Disabling intra-op thread spinning entirely"
        if command.idle.get("spin_duration_us", -1) >= 0:
            yield "Ignoring intra-op spin duration because spinning is disabled"
        if "spin_backoff_max" in command.idle:
            yield "Ignoring intra-op spin backoff max because spinning is disabled"
    if command["spin_duration_us"] >= 0:
        yield f"Setting intra-op spin duration to {command['spin_duration_us']} us"
    if asked := command["spin_backoff_max"]:
        if asked > MOST_BACKOFF:
            yield (
                f"Requested intra-op spin backoff max {asked} exceeds the runtime limit {MOST_BACKOFF}; "
                f"clamping to {MOST_BACKOFF}"
            )
        yield f"Setting intra-op spin backoff max to {min(asked, MOST_BACKOFF)}"
