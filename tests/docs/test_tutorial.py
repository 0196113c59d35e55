"""Every command that the README and the tutorials show is run, and ends with the verdict that is shown."""

import csv
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tomllib
from PIL import Image

from orchestra._result.verdicts import EXIT_CODES
from rig import exports, labelled
from support import COMMAND, ROOT

NPU, THREADS = re.split(r"(?m)^(?=## On a CPU)", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))
README = (ROOT / "README.md").read_text(encoding="utf-8")
LANGUAGE = (ROOT / "docs/llm-tutorial.md").read_text(encoding="utf-8")
TASKS = runpy.run_path(str(ROOT / "tasks.py"))["TASKS"]


def steps(page):
    """Yield each command, with the status of the verdict in the output that follows it, or else 0."""
    for block, output in re.findall(r"(?s)```sh\n(.*?)```(?:\n+```text\n(.*?)```)?", page):
        *earlier, last = (shlex.split(line, comments=True) for line in block.splitlines())
        yield from ((words, 0) for words in earlier)
        shown = re.findall(r"(?m)^(PASS|FAIL|INCONCLUSIVE)\b", output)
        yield last, EXIT_CODES[shown[-1].lower()] if shown else 0


def follow(page, folder):
    """Do as the page says. Installing is left out, as is the task that runs these tests."""
    shutil.copytree(ROOT / "configs", folder / "configs")
    for name, text in re.findall(r"(?s)as `(\w+\.toml)`[^`]*```toml\n(.*?)```", page):
        (folder / name).write_text(text, encoding="utf-8")
    for words, status in steps(page):
        match words:
            case ["pip", "install", *_] | ["python", "tasks.py", "test"]:
                continue
            case ["python", "-m", "onnxruntime_genai.models.builder", *arguments]:  # The rig caches it.
                options = dict(zip(arguments[::2], arguments[1::2], strict=True))
                shutil.copytree(exports.genai_export(options["-p"]), folder / options["-o"])
                continue
            case ["python", "tasks.py", task]:
                _, [line] = TASKS[task]
                command = [*COMMAND, *line.split()[1:]]
            case ["python", *arguments]:
                command = [sys.executable, *arguments]
            case ["orchestra", *arguments]:
                command = [*COMMAND, *arguments]
            case _:
                pytest.fail(f"cannot run {words}")
        done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
        assert done.returncode == status, f"{words}\n{done.stdout}\n{done.stderr}"


def stored(folder):
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def operators(model):
    return [node.op_type for node in onnx.load(model, load_external_data=False).graph.node]


def write_classifier_and_photos(folder):
    from onnxruntime import quantization

    class Pictures(quantization.CalibrationDataReader):
        def get_next(self):
            if (path := next(paths, None)) is None:
                return None
            with Image.open(path) as picture:
                return {"pixel_values": (np.asarray(picture, "f")[None, None] / 255 - 0.3) / 0.35}

    shutil.copytree(labelled.clothes_model().parent, folder, dirs_exist_ok=True)
    shutil.copytree(labelled.clothes(1000), folder / "photos")
    paths = iter(sorted((folder / "photos").rglob("*.png"))[::20])
    quantization.quantize_static(
        folder / "model.onnx", folder / "int8.onnx", Pictures(), activation_type=quantization.QuantType.QUInt8
    )


def test_the_tutorial_shows_the_shipped_config():
    [shown] = re.findall(r"(?s)```toml\n(.*?)```", THREADS)
    assert tomllib.loads(shown) == tomllib.loads((ROOT / "configs/qualify.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [README, NPU, THREADS, LANGUAGE], ids=["readme", "npu", "threads", "llm"])
def test_no_command_is_shown_where_it_would_not_be_run(page):
    assert set(re.findall(r"(?m)^```(\w+)", page)) <= {"sh", "text", "toml"}
    assert not re.search(r"(?m)^\$ ", page)
    assert len(list(steps(page))) > 3


@pytest.mark.slow
def test_the_readme_goes_from_a_model_and_its_data_to_a_verdict(project, qnn):
    write_classifier_and_photos(project.folder)
    follow(README, project.folder)
    assert "EPContext" in operators(project.folder / "compiled/model_ctx.onnx")
    assert "<html" in (project.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_tutorial_goes_from_a_download_to_a_compiled_npu_model(project, qnn):
    with labelled.reviews(2000).open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file) if 30 <= len(row["text"]) <= 60]
    with (project.folder / "reviews.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([text] for text in ["text", *texts[:100]])
    follow(NPU, project.folder)
    assert "QuantizeLinear" in operators(project.folder / "minilm/model.onnx")
    assert "EPContext" in operators(project.folder / "compiled/model_ctx.onnx")


@pytest.mark.slow
def test_the_tutorial_chooses_a_provider_threads_and_rate(project, openvino):
    follow(THREADS, project.folder)
    result = stored(project.folder / "qualified")
    assert [case["rank"] is not None for case in result["cases"]] == [True] * 4
    best = tomllib.loads((project.folder / "qualified/best.toml").read_text(encoding="utf-8"))
    chosen, winner = best["sessions"]["text"], result["ranking"]["winners"][0]
    assert winner == f"provider={chosen['provider']},threads={chosen['threads']}"
    session = stored(project.folder / "capacity")["cases"][0]["sessions"]["text"]
    assert session["provider"] == chosen["provider"]
    assert session["pacing"]["highest_rate_per_s"] > 0
    assert session["profile"]["operators"]


@pytest.mark.slow
def test_the_language_tutorial_times_int4_and_holds_it_to_fp32(project):
    follow(LANGUAGE, project.folder)
    assert stored(project.folder / "speed")["cases"][0]["sessions"]["llm"]["generation"]["tokens_per_s"] > 0
    outputs = stored(project.folder / "accuracy")["cases"][0]["sessions"]["int4"]["verify"]["outputs"]
    assert 0.3 < outputs["logits"]["top1"] < 0.9
