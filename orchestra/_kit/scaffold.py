"""Writing a new plugin's package."""

from __future__ import annotations

import re
import shutil
from importlib import metadata, resources
from pathlib import Path
from string import Template

from orchestra._base.findings import refusal
from orchestra._providers.discovery import DISTRIBUTION, installed_names

_NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
_LONGEST_NAME = 32
_TEMPLATES = {
    "pyproject.toml": "pyproject.toml.in",
    "README.md": "README.md.in",
    ".gitignore": "gitignore.in",
    ".github/workflows/nightly.yml": "nightly.yml.in",
    "configs/$name.toml": "config.toml.in",
    "src/$package/__init__.py": "plugin.py.in",
    "src/$package/py.typed": None,
    "tests/test_plugin.py": "test_plugin.py.in",
}


def write_scaffold(name: str, parent: Path) -> tuple[Path, list[str]]:
    """Give the new folder, and the files in it."""
    _check_name(name)
    folder, files = parent / _distribution(name), _render(name)
    try:
        folder.mkdir()
    except FileExistsError:
        hint = "Nothing was written. Move it away, or choose another name."
        raise refusal("exists", f"{folder} already exists", hint=hint) from None
    except OSError as error:
        raise refusal("write_failed", f"cannot create {folder}: {error.strerror}") from None
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise refusal("write_failed", f"cannot write in {folder}: {error.strerror}") from None
    return folder, list(files)


def _distribution(name: str) -> str:
    return f"orchestra-{name.replace('_', '-')}"


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        hint = (
            f"Use up to {_LONGEST_NAME} lower-case letters and digits, starting with a letter, "
            "with - or _ between words: acme, acme-npu."
        )
        raise refusal("bad_name", f'"{name}" cannot name a plugin', hint=hint)
    if prefix := re.match(r"orchestra[-_]", name):
        hint = f"The prefix is added for you: orchestra plugin new {name[prefix.end() :]}"
        raise refusal("bad_name", f'"{name}" cannot name a plugin', hint=hint)
    if _distribution(name) in (DISTRIBUTION, *map(_distribution, installed_names())):
        owner = "Orchestra itself" if _distribution(name) == DISTRIBUTION else "an installed plugin"
        raise refusal("name_taken", f'the name "{name}" is taken by {owner}', hint="Choose another.")


def _render(name: str) -> dict[str, str]:
    words = re.split("[-_]", name)
    fields = {
        "name": name,
        "distribution": _distribution(name),
        "package": "_".join(["orchestra", *words]),
        "stem": "_".join(words),
        "title": "".join(map(str.capitalize, words)),
        "variable": "_".join([*words, "ep_library"]).upper(),
        "requirement": f"{DISTRIBUTION}>={metadata.version(DISTRIBUTION).partition('+')[0]}",
    }
    folder = resources.files("orchestra._kit") / "template"
    texts = {
        path: (folder / source).read_text(encoding="utf-8") if source else ""
        for path, source in _TEMPLATES.items()
    }
    return {
        Template(path).substitute(fields): Template(text).substitute(fields) for path, text in texts.items()
    }
