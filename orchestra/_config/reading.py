"""A file, however it was saved, to TOML data."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import Any

import tomllib

from orchestra._base.findings import RefusedError, refusal
from orchestra._base.secrets import MASK
from orchestra._config.tables import MAX_DEPTH

MAX_CONFIG_BYTES = 2**20

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNMARKED = {
    (False, True, True, True): "utf-32-le",
    (True, True, True, False): "utf-32-be",
    (False, True, False, True): "utf-16-le",
    (True, False, True, False): "utf-16-be",
}
# tomllib's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"""(?m)(?:^|[\[{{,])[ \t]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}""")
# Only a plugin knows which options are secret, and none is asked about a file that does not parse.
_MAYBE_SECRET = re.compile(r"(?i)((?:key|token|secret|password)\W?\s*[=:]\s*)[^\s{][^,}]*")
_EXPECTED = "Give a TOML config, a .onnx or .ort file, builtin:NAME or hf:OWNER/REPO/PATH."


def too_deep() -> RefusedError:
    return refusal("limit", f"tables and lists are nested more than the limit of {MAX_DEPTH} deep")


def read_toml(path: Path) -> dict[str, Any]:
    text = re.sub(r"\r+\n|\r", "\n", _decode(_read(path), path)).lstrip("\ufeff")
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
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        raise refusal("config_missing", f"{path} does not exist", hint=_EXPECTED) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise refusal("config_unreadable", f"cannot read {path}: {reason}") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise refusal("limit", f"{path} is larger than a config's limit of 1 MiB", hint=_EXPECTED)
    return data


def _decode(data: bytes, path: Path) -> str:
    wide = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    wide = wide or _UNMARKED.get(tuple(byte == 0 for byte in data[:4]))  # type: ignore[arg-type]
    for encoding in [wide] if wide else ["utf-8", "cp1252"]:
        try:
            text = data.decode(encoding).removesuffix("\x1a")
        except UnicodeDecodeError:
            continue
        if not re.search(r"[\x00-\x08]", text):
            return text
    raise refusal("config_binary", f"{path} is binary, or text in an unknown encoding", hint=_EXPECTED)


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
    line = _MAYBE_SECRET.sub(rf"\1{MASK}", line.strip()[:120])
    excerpt = "".join(each if each.isprintable() else " " for each in line)
    message = f"line {number} of {path} is not valid TOML: {reason}"
    return refusal("bad_toml", message, hint=f"{excerpt}\n{cause}".strip())
