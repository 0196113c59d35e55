"""The manual's `sh` blocks work in PowerShell too. A block that is only for Linux is marked `bash`."""

import re

from support import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *ROOT.glob("examples/*/README.md")]
UNLIKE_IN_POWERSHELL = {
    "a continued line": r"\\$",
    "&, && or ||": r"&|\|\|",
    "setting a variable": r"^(export |\w+=)",
    "a variable other than $HOME": r"\$(?!HOME\b)",
    "~, which reaches the program as it is": r"[ =]~",
    "a program in bin, which is Scripts on Windows": r"^\S*/bin/",
    "a program that Windows lacks": r"^(sudo|eval|source|nohup) ",
    "a double quote that Windows PowerShell drops": r"'[^']*\"[^']*'|\\\"",
    "unquoted punctuation": r"^([^'\"]|'[^']*'|\"[^\"]*\")*?([<(){};`]| @)",
}


def commands(page):
    for block in re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
        yield from (re.sub(r"(^|\s+)#.*", "", line) for line in block.splitlines())


def test_the_manuals_commands_mean_the_same_in_powershell():
    lines = [(page, line) for page in PAGES for line in commands(page)]
    assert len(lines) > 30
    assert not [
        f"{page.relative_to(ROOT)}: {line}: {fault}"
        for page, line in lines
        for fault, pattern in UNLIKE_IN_POWERSHELL.items()
        if re.search(pattern, line)
    ]
