"""The old tool's options, and reading a command line as it does."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestra._base.findings import RefusedError, errors, nearest
from orchestra._config.values import MAX_DURATION_S, MAX_INTEGER, MAX_LANES, MAX_THREADS
from orchestra._perf_test import grammars as g
from orchestra.plugin import Finding


class Flag(NamedTuple):
    help: str
    value: str = ""
    """The usage calls its value this. A switch has none."""
    parse: Callable[[str], Any] = g.switch
    default: Any = None
    needs: str = ""
    """It does nothing without this option."""
    yields_to: str = ""
    """It does nothing beside this option."""
    refused: bool = False
    """`help` is then the reason."""


FOLLOWS = "1.30"
"""This is the release of ONNX Runtime whose tool has these options, and prints the lines that we print."""

_THREADS = g.integer(0, MAX_THREADS)
_COMPILE = "compile_ep_context"

FLAGS = {
    "m": Flag("duration or times. -r and -t imply it", "MODE", g.choice("duration", "times"), "duration"),
    "r": Flag("Requests to measure, over all threads", "N", g.integer(1), 1000, yields_to="t"),
    "t": Flag("Seconds to measure for", "N", g.integer(1, int(MAX_DURATION_S)), 600),
    "c": Flag("Requests at once", "N", g.integer(1, MAX_LANES), 1),
    "n": Flag("Create the session, print how long that took, and stop"),
    "hold_ms_after_session_creation": Flag(
        "the session is in a child process, so a watcher of this one would measure the wrong memory",
        "N",
        str,
        refused=True,
    ),
    "I": Flag("Generate inputs, in place of the test data beside the model"),
    "S": Flag("Seed for generated inputs; a negative one gives zeros", "N", g.integer(-MAX_INTEGER), 0, "I"),
    "f": Flag("Fix free dimensions by name", "NAME:N", g.sizes, {}),
    "F": Flag("Fix free dimensions by denotation", "DENOTATION:N", g.sizes, {}),
    "data_shape": Flag('Rotate through shapes: "a:[1,16][1,32] b:[1,16][1,32]"', "SPEC", g.shapes, {}),
    "s": Flag("Print the percentiles, even with a result file"),
    "v": Flag("Print a line for each request, and the runtime's verbose log"),
    "p": Flag("Write the runtime's profile to PREFIX_TIMESTAMP.json", "PREFIX", g.filled),
    "h": Flag("Print this text, as --help does"),
    "o": Flag("Graph optimisation: 0 none, 1 basic, 2 extended, 3 layout, 99 all", "N", g.optimization),
    "C": Flag('Session config entries: "key|value key|value"', "ENTRIES", g.entries, {}),
    "A": Flag("Turn off the CPU memory arena"),
    "M": Flag("Turn off memory patterns"),
    "shrink_arena_between_runs": Flag('Arenas to shrink: "cpu:0;gpu:0"', "LIST", str, yields_to="A"),
    "z": Flag("Treat denormals as zero"),
    "l": Flag("sessions are created from the model's path, which also locates its weights", refused=True),
    "R": Flag("Register a library of custom operators", "LIBRARY", g.filled),
    "X": Flag("Python cannot turn on built-in extensions; name their library with -R", refused=True),
    "u": Flag("Save the optimised model", "PATH", g.filled),
    "opt_data": Flag("Put its weights in this file beside it", "FILE", g.filled, needs="u"),
    "opt_weight_min_size": Flag("The smallest weight to move, in bytes", "N", g.integer(-1), -1, "opt_data"),
    "opt_save_prepacks": Flag("Save pre-packed weights too", needs="opt_data"),
    "x": Flag("Intra-op threads; 0 is automatic", "N", _THREADS, 0),
    "y": Flag("Inter-op threads; 0 is automatic", "N", _THREADS, 0, "P"),
    "P": Flag("Use the parallel executor, without memory patterns"),
    "T": Flag("Intra-op thread affinities", "SPEC", g.filled),
    "D": Flag("Intra-op threads never spin"),
    "Z": Flag("Threads stop spinning between requests"),
    "spin_duration_us": Flag("How long threads spin", "N", g.integer(-1), -1, yields_to="D"),
    "spin_backoff_max": Flag("The cap on spin back-off, up to 64", "N", g.integer(1), yields_to="D"),
    "e": Flag("The provider: cpu, openvino, cuda, tensorrt, vitisai, qnn, dml...", "NAME", g.filled, "cpu"),
    "i": Flag('Provider options: "key|value key|value"', "ENTRIES", str, ""),
    "d": Flag("cuDNN's convolution search: 0 exhaustive, 1 heuristic, 2 default", "N", g.integer(0, 2)),
    "q": Flag("CUDA: copy on a separate stream"),
    "g": Flag("Bind inputs and outputs in device memory"),
    "enable_cuda_mempool": Flag(
        "Orchestra does not replace the runtime's CUDA allocator", "A;B", str, refused=True
    ),
    "plugin_ep_libs": Flag('Provider libraries to register: "name|path"', "ENTRIES", g.entries, {}),
    "plugin_eps": Flag("The plugin provider to use, by its own name", "NAME", g.names, []),
    "plugin_ep_options": Flag("Its options; the same as -i", "ENTRIES", str),
    "list_ep_devices": Flag("List the devices and stop; needs no model"),
    "select_ep_devices": Flag("Choose a device by its index", "N", g.indices, []),
    "filter_ep_devices": Flag(
        'Choose a device by its metadata: "key|value"', "ENTRIES", g.pairs, [], yields_to="select_ep_devices"
    ),
    _COMPILE: Flag("Compile to an EPContext model, and measure that"),
    "compile_model_path": Flag("Where to write it", "PATH", g.filled, "model_ctx.onnx", _COMPILE),
    "compile_binary_embed": Flag("Keep the compiled code inside it", needs=_COMPILE),
    "compile_only": Flag("Stop after compiling", needs=_COMPILE),
    "emit-config": Flag("Print the config for `orchestra run`, and stop"),
}
_SAME_AS = {"help": "h", "plugin_ep_options": "i", "emit_config": "emit-config"}
_ACCUMULATING = ("f", "F")


@dataclass(frozen=True)
class CommandLine:
    given: Mapping[str, Any]
    """These options take effect, and are parsed."""
    model: str = ""
    result_file: str | None = None
    warnings: tuple[Finding, ...] = ()
    idle: Mapping[str, Any] = field(default_factory=dict)
    """These options were given too, but have no effect."""

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, FLAGS[name].default)

    def __contains__(self, name: str) -> bool:
        return name in self.given


def spelt(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name}"


def mistake(name: str, text: str) -> Finding:
    """Make an error about an option. `text` is the message, then any hint on further lines."""
    message, _, hint = text.partition("\n")
    return Finding(code="usage", key=name and spelt(name), message=message, hint=hint)


def warning(name: str, message: str, code: str = "no_effect") -> Finding:
    return Finding(code=code, severity="warning", key=spelt(name), message=message)


def usage() -> str:
    lines = ["Usage: orchestra perf-test [OPTIONS] MODEL [RESULT_FILE]", ""]
    lines += [
        f"Take a command line of onnxruntime_perf_test, and print its lines, as of ONNX Runtime {FOLLOWS}.",
        "Options have one dash or two. A value may be joined to its letter, as in older versions: -r10.",
        "",
    ]
    for name, flag in FLAGS.items():
        default = f" (default {flag.default})" if flag.default else ""
        text = f"Refused: {flag.help}" if flag.refused else flag.help
        lines.append(f"  {f'{spelt(name)} {flag.value}':<35} {text}{default}")
    return "\n".join(lines)


def parse(arguments: Sequence[str]) -> CommandLine:
    """Read a command line, or raise `RefusedError` with every fault."""
    given: dict[str, Any] = {}
    findings: list[Finding] = []
    files: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            files += words
        elif word.startswith("-") and word != "-":
            findings += _read_option(word, words, given)
        else:
            files.append(word)
    if given.get("h"):
        return CommandLine({"h": True})
    given = {name: value for name, value in given.items() if value is not False}
    findings += [
        mistake(name, f"is not supported: {FLAGS[name].help}") for name in given if FLAGS[name].refused
    ]
    if not errors(findings) and "list_ep_devices" not in given:
        findings += _check_files(files)
    if errors(findings):
        raise RefusedError(*errors(findings))
    written = dict(given)
    findings += _drop_idle(given)
    idle = {name: value for name, value in written.items() if name not in given}
    return CommandLine(given, next(iter(files), ""), next(iter(files[1:]), None), tuple(findings), idle)


def _read_option(word: str, words: Iterator[str], given: dict[str, Any]) -> list[Finding]:
    written, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
    name = _SAME_AS.get(written, written)
    if name not in FLAGS:
        if _has_joined_value(word, name):
            return _read_option(word[:2], iter([word[2:]]), given)
        return [_unknown(word.partition("=")[0], name)]
    flag = FLAGS[name]
    value = text if equals else next(words, None) if flag.value else "true"
    if value is None:
        return [mistake(written, f"needs a value: {spelt(written)} {flag.value}")]
    try:
        parsed = flag.parse(value)
    except ValueError as error:
        return [mistake(written, str(error))]
    earlier = given.get(name, parsed)
    given[name] = earlier | parsed if name in _ACCUMULATING else parsed
    if name in _ACCUMULATING:
        changed = [key for key in parsed if earlier.get(key, parsed[key]) != parsed[key]]
        return [warning(name, f'"{key}" is given twice, and only the last counts') for key in changed]
    if earlier != parsed:
        return [warning(written, "is given twice, and only the last counts")]
    return []


def _has_joined_value(word: str, name: str) -> bool:
    """Say whether `word` is a letter and its value, as `-r10` is, and not a misspelt long option."""
    flag = FLAGS.get(word[1])
    if not (flag and flag.value):
        return False
    if not re.fullmatch(r"[A-Za-z][A-Za-z_-]*", name):
        return True
    # Any word could be a path for -p or -u, and `-profile` must not write to "rofile".
    return word[1] in "me" and not _nearest_long(name)


def _nearest_long(name: str) -> str | None:
    return nearest(name, [known for known in FLAGS if len(known) > 1], cutoff=0.75)


def _unknown(word: str, name: str) -> Finding:
    if match := _nearest_long(name):
        hint = f"Did you mean {spelt(match)}?"
    elif name[:1] in FLAGS and not word.startswith("--"):
        hint = "Letters cannot be bundled, or joined to a plain word: write -I -s, and -p profile."
    else:
        hint = "`orchestra perf-test -h` lists the options."
    return mistake("", f"there is no option {word}\n{hint}")


def _check_files(files: list[str]) -> Iterator[Finding]:
    if not files:
        yield mistake("", "no model is named\nUsage: orchestra perf-test [OPTIONS] MODEL [RESULT_FILE]")
    elif not files[0].lower().endswith((".onnx", ".ort")):
        yield mistake("", f'the model must be a .onnx or .ort file, not "{files[0]}"')
    elif len(files) > 2:
        yield mistake("", f'"{files[2]}" is one word too many\nPut a value that has spaces in quotes.')
    elif files[1:] and files[1].lower().endswith((".onnx", ".ort")):
        yield mistake(
            "", f'"{files[1]}" would be the result file, and have rows added to it\nName one model.'
        )


def _drop_idle(given: dict[str, Any]) -> Iterator[Finding]:
    """Take out, with a warning, what the old tool ignores in silence."""
    for name, flag in FLAGS.items():
        if name in given and flag.needs and flag.needs not in given:
            del given[name]
            yield warning(name, f"has no effect without {spelt(flag.needs)}")
        elif name in given and flag.yields_to in given:
            del given[name]
            yield warning(name, f"has no effect with {spelt(flag.yields_to)}")
    for name, mode in (("t", "duration"), ("r", "times")):
        if name in given:
            if given.get("m", mode) != mode:
                yield warning("m", f"has no effect, since {spelt(name)} makes the mode {mode}")
            given["m"] = mode
