import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import tomllib

from support import COMMAND, ROOT

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def test_tutorial_shows_the_shipped_config():
    shipped = (ROOT / "configs/qualify.toml").read_text(encoding="utf-8")
    assert [tomllib.loads(block) for block in blocks("toml")] == [tomllib.loads(shipped)]


@pytest.mark.slow
def test_tutorial_commands_choose_a_provider_threads_and_rate(project, openvino):
    shutil.copytree(ROOT / "configs", project.folder / "configs")
    programs = {"orchestra": COMMAND, "python": [sys.executable]}
    for line in "".join(blocks("sh")).splitlines():
        program, *arguments = shlex.split(line)
        command = [*programs[program], *arguments]
        done = subprocess.run(command, cwd=project.folder, capture_output=True, encoding="utf-8", check=False)
        assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"

    result = json.loads((project.folder / "qualified/result.json").read_text(encoding="utf-8"))
    assert [case["rank"] is not None for case in result["cases"]] == [True] * 4
    best = tomllib.loads((project.folder / "qualified/best.toml").read_text(encoding="utf-8"))
    chosen, winner = best["sessions"]["text"], result["ranking"]["winners"][0]
    assert winner == f"provider={chosen['provider']},threads={chosen['threads']}"
    capacity = json.loads((project.folder / "capacity/result.json").read_text(encoding="utf-8"))
    session = capacity["cases"][0]["sessions"]["text"]
    assert session["provider"] == chosen["provider"]
    assert session["pacing"]["highest_rate_per_s"] > 0
    assert session["profile"]["operators"]
