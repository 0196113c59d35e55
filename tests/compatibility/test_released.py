import json
import shutil
from pathlib import Path

import pytest

import orchestra
from compatibility import surface
from orchestra._report import formats
from orchestra._result.run import FORMAT

STORED = Path(__file__).parent / "stored"
FOLDERS = sorted(path.parent.relative_to(STORED).as_posix() for path in STORED.glob("*/*/result.json"))


def test_nothing_released_is_gone():
    assert sorted(surface.pinned() - surface.current()) == []


def test_everything_documented_is_pinned():
    unpinned = surface.documented(surface.current()) - surface.pinned()
    assert sorted(unpinned) == [], "run tests/compatibility/surface.py"


def test_every_format_has_stored_runs():
    assert {stored_result(folder)["format"] for folder in FOLDERS} == set(range(1, FORMAT + 1))


def stored_result(folder):
    return json.loads((STORED / folder / "result.json").read_bytes())


def contains(whole, part):
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], item) for key, item in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def without_copies(stored):
    """Take out the fields that are gone, and expect what they said in those that remain."""
    for case in stored["cases"]:
        leaks = case["soak"]["diagnoses"]["memory"]["verdict"] if case["soak"] else "skipped"
        assert case["memory"].pop("verdict", leaks) == leaks
        for verify in (session["verify"] for session in case["sessions"].values()):
            count = verify.pop("checks", 0)
            verify["checked"] = verify.get("checked") or count
    return stored


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_stored_run_opens_whole(folder, project):
    copy = shutil.copytree(STORED / folder, project.folder / "run")
    stored, read = stored_result(folder), orchestra.read_result(copy).to_dict()
    if stored["finished"]:
        assert contains(read, without_copies(stored) | {"folder": read["folder"]})
    else:
        events = [json.loads(line) for line in (copy / "events.jsonl").read_bytes().splitlines()]
        assert read["cases"][0]["soak"]["intervals"] == sum(bool(event.get("point")) for event in events) > 0
    configs = [orchestra.load_config(path) for path in copy.glob("*.toml")]
    assert configs
    assert all(isinstance(config, orchestra.Config) for config in configs)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "html")) for name in formats.NAMES]
)
@pytest.mark.parametrize("folder", FOLDERS)
def test_every_report_gives_the_stored_verdict(folder, name):
    verdict = stored_result(folder)["verdict"]
    report = formats.render(orchestra.read_result(STORED / folder), name).decode()
    if name == "junit":
        assert ("<failure" in report or "<error" in report) == (verdict != "pass")
    else:
        line = {
            "terminal": f"\n{verdict.upper()}",
            "json": f'\n  "verdict": "{verdict}"',
            "markdown": f"# {verdict.upper()}: ",
            "html": f"<title>{verdict.upper()}: ",
            "csv": f'\n"{verdict}",',
        }
        assert line[name] in report


@pytest.mark.parametrize("folder", [folder for folder in FOLDERS if folder.startswith("release-2")])
def test_a_stored_journal_alone_gives_the_same_figures(folder, tmp_path):
    def figures(result):
        sessions = [session for case in result["cases"] for session in case["sessions"].values()]
        return [(each["requests"], each["latency_s"], each["verify"]["verdict"]) for each in sessions]

    shutil.copy(STORED / folder / "events.jsonl", tmp_path)
    replayed, stored = orchestra.read_result(tmp_path).to_dict(), stored_result(folder)
    assert (replayed["verdict"], figures(replayed)) == (stored["verdict"], figures(stored))
