import json
import shutil
from pathlib import Path

import pytest

import orchestra
from compatibility import surface
from orchestra._result.run import FORMAT

STORED = Path(__file__).parent / "stored"
FOLDERS = sorted(path.parent.relative_to(STORED).as_posix() for path in STORED.glob("*/*/result.json"))


def test_nothing_released_is_gone():
    assert sorted(surface.pinned() - surface.current()) == []


def test_everything_public_is_pinned():
    assert sorted(surface.current() - surface.pinned()) == [], "run tests/compatibility/surface.py"


def test_every_format_has_stored_runs():
    assert {folder.partition("/")[0] for folder in FOLDERS} == {f"format-{n + 1}" for n in range(FORMAT)}


def contains(whole, part):
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], item) for key, item in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_stored_run_opens_whole(folder, project):
    copy = shutil.copytree(STORED / folder, project.folder / "run")
    stored, read = json.loads((copy / "result.json").read_bytes()), orchestra.read_result(copy).to_dict()
    if stored["finished"]:
        assert contains(read, stored | {"folder": read["folder"]})
    else:
        events = [json.loads(line) for line in (copy / "events.jsonl").read_bytes().splitlines()]
        assert read["cases"][0]["soak"]["intervals"] == sum(bool(event.get("point")) for event in events) > 0
    assert "<html" in project.orchestra("report", copy, "--format", "html").expect(0).stdout
    configs = [orchestra.load_config(path) for path in copy.glob("*.toml")]
    assert configs
    assert all(isinstance(config, orchestra.Config) for config in configs)
