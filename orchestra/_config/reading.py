"""A file, however it was saved, to TOML data."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import tomllib

from orchestra._base.files import read_file_or_pipe
from orchestra._base.findings import RefusedError, refusal
from orchestra._base.secrets import MASK, mask_after_name
from orchestra._base.text import decode_file
from orchestra._config.tables import MAX_DEPTH
from orchestra.plugin import Finding

MAX_CONFIG_BYTES = 2**20

# tomllib's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"""(?m)(?:^|[\[{{,])[ \t]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}""")
# Only a plugin knows which options are secret, and none is asked about a file that does not parse.
_OPTION_TABLE = re.compile(r"(?<!session_)options|session_config|run_config")
_EXPECTED = "Give a TOML config, a .onnx or .ort file, builtin:NAME or hf:OWNER/REPO/PATH."


def too_deep() -> RefusedError:
    return refusal("limit", f"tables and lists are nested more than the limit of {MAX_DEPTH} deep")


def read_toml(path: Path) -> tuple[dict[str, Any], tuple[Finding, ...]]:
    """Give the file's tables, and any warning about how it was saved."""
    decoded = decode_file(_read(path))
    if decoded is None:
        message = f"{path} is binary, or text in an unknown encoding, such as UTF-16 with no byte-order mark"
        raise refusal("config_binary", message, hint=_EXPECTED)
    try:
        return _parse(re.sub(r"\r+\n|\r", "\n", decoded.text), path), decoded.warnings(path)
    except RefusedError as error:
        raise RefusedError(*decoded.warnings(path), *error.findings) from None


def _parse(text: str, path: Path) -> dict[str, Any]:
    if not text.strip():
        raise refusal("config_empty", f"{path} is empty", hint='Add [sessions.NAME] with model = "...".')
    if _DEEP_KEY.search(text):
        raise too_deep()
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise _syntax_error(str(error), text, path) from None


def _read(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise refusal("config_is_folder", f"{path} is a folder, not a file", hint=_EXPECTED)
        data = read_file_or_pipe(path, MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        raise refusal("config_missing", f"{path} does not exist", hint=_EXPECTED) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise refusal("config_unreadable", f"cannot read {path}: {reason}") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise refusal("limit", f"{path} is larger than a config's limit of 1 MiB", hint=_EXPECTED)
    return data


def _syntax_error(reason: str, text: str, path: Path) -> RefusedError:
    lines = text.rstrip("\n").split("\n")
    place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", reason)
    if not place:
        return refusal("bad_toml", f"{path} is not valid TOML: a number has too many digits")
    number = min(int(place[1] or len(lines)), len(lines))
    line, reason = lines[number - 1], reason[: place.start()]
    if re.search("[\u2018-\u201e\u00ab\u00bb]", line):
        cause = "TOML cannot read typographic quotes. Retype them as straight ones: \" or '."
    elif re.search(r'"[^"]*\\', line):
        cause = (
            "In double quotes a backslash starts an escape. Write a Windows path with forward slashes, "
            "or in single quotes: 'C:\\models\\a.onnx'."
        )
    elif odd := re.search("[\u00a0\u2000-\u200f\u202f\u3000\ufeff]", line):
        cause = f"The line has an invisible character, U+{ord(odd[0]):04X}. Retype its spaces."
    elif line.lstrip().startswith("```"):
        cause = "This is a Markdown fence. Remove it, and the one that closes it."
    elif reason == "Invalid value":
        cause = 'Text and durations need quotes, as in "30s"; true and false are in lower case.'
    else:
        cause = ""
    excerpt = "".join(each if each.isprintable() else " " for each in _excerpt(lines[: number - 1], line))
    message = f"line {number} of {path} is not valid TOML: {reason}"
    return refusal("bad_toml", message, hint=f"{excerpt}\n{cause}".strip())


def _excerpt(earlier: list[str], line: str) -> str:
    """Give as much of the line as cannot be a secret."""
    try:
        tomllib.loads("\n".join(earlier))
    except ValueError:  # The line is in the middle of a value, whose name stands further up.
        return ""
    line = line.strip()[:120]
    header = next((each for each in reversed(earlier) if each.lstrip().startswith("[")), "")
    if line.startswith(("[", "```")) or not _OPTION_TABLE.search(f"{header} {line}"):
        return mask_after_name(line)
    key = re.match(r"""[\w."' -]{,80}=\s*(?=[^\s=])""", line)
    return mask_after_name(key[0] + MASK) if key else ""
