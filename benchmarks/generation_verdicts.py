"""Verdicts on real models that feed their outputs back in, and on faults planted in a decoder's cache.

PYTHONPATH=tests python benchmarks/generation_verdicts.py [--model NAME ...] [--provider NAME ...]
"""

import argparse
import os
import shutil
import sys

import tomli_w

import rig
from harness import ORCHESTRA, WORK, run_json
from rig import decoders, exports
from rig.speech import speech

WORDS = {"prompt": "The three primary colours are", "new_tokens": 32}
PROMPT_TOKENS = 8
PROVIDERS = {
    "cpu": {},
    "openvino-fp32": {"provider": "openvino", "device": "CPU", "options": {"precision": "FP32"}},
    "openvino-bf16": {"provider": "openvino", "device": "CPU", "options": {"precision": "BF16"}},
}


def whisper(decoder):
    model = exports.optimum_export("whisper-tiny") / f"{decoder}.onnx"
    return {"model": model, "generate": {"new_tokens": 16}, "data": speech() / "features.npy"}


def silero():
    model = exports.wheel_file("silero-vad==6.3", "silero_vad.onnx")
    inputs = {"input": {"file": str(speech() / "samples.npy")}, "sr": {"value": 16000}}
    return {"model": model, "stream": {"chunk": 576, "overlap": 64}, "inputs": inputs}


def t5():
    generate = {"prompt": "translate English to German: The house is small.", "new_tokens": 8}
    return {"model": exports.optimum_export("t5-small"), "generate": generate}


MODELS = {
    "smollm2-fp32": lambda: {"model": exports.optimum_export("smollm2-optimum"), "generate": WORDS},
    "smollm2-int4": lambda: {"model": exports.genai_export(), "generate": WORDS},
    "whisper-merged": lambda: whisper("decoder_model_merged"),
    "whisper-split": lambda: whisper("decoder_with_past_model"),
    "t5": t5,
    "silero": silero,
}


def verify(sessions):
    tables = {
        name: {"threads": 1} | {k: str(v) if isinstance(v, os.PathLike) else v for k, v in keys.items()}
        for name, keys in sessions.items()
    }
    (WORK / "config.toml").write_text(tomli_w.dumps({"sessions": tables}), encoding="utf-8")
    result = run_json([*ORCHESTRA, "verify", "config.toml", "--json"])
    if not result["cases"]:
        raise RuntimeError(result["findings"])
    (case,) = result["cases"]
    shutil.rmtree(WORK / "orchestra-runs", ignore_errors=True)
    return case


def describe(title, case, name):
    session = case["sessions"].get(name)
    if not (session and session["verify"]["outputs"]):
        print(
            f"{title}: {case['verdict']}",
            *(f["message"] for f in case["findings"] if f["severity"] == "error"),
        )
        return
    (check,) = session["verify"]["outputs"].values()
    figures = {key: check[key] for key in ("max_abs_error", "rms_error", "noise", "top1", "kl")}
    said = ", ".join(f"{key} {value:.2g}" for key, value in figures.items() if value is not None)
    print(f"{title}: {case['verdict']}; {said}; work share {session['work_share']:.2f}. {check['reason']}")
    for each in (session["generation"] or {}).get("continuations", ()):
        print(f"    parts at {each['parts_at']}: {each['text']!r}", flush=True)


def faults(provider):
    """Each faulty model is held to the sound one, on the CPU provider. Gives how many were named rightly."""
    generate, steps = {"prompt_tokens": PROMPT_TOKENS}, {}
    sessions = {"sound": {"model": "builtin:decoder", "generate": generate, "verify": False}}
    for index, fault in enumerate(decoders.FAULTS):
        steps[fault] = decoders.faulty(path := WORK / f"fault-{index}.onnx", fault, PROMPT_TOKENS)
        sessions[fault] = PROVIDERS[provider] | {
            "model": path,
            "generate": generate,
            "verify": {"against": "sound"},
        }
    case = verify(sessions)
    found = {f: case["sessions"][f]["step_errors"]["logits"]["first_wrong_step"] for f in decoders.FAULTS}
    print(f"faults, {provider}:", "; ".join(f"{f}: step {found[f]} (planted at {steps[f]})" for f in found))
    return found == steps


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    choices = [*MODELS, "int4-against-fp32", "faults"]
    parser.add_argument("--model", nargs="+", choices=choices, default=choices)
    parser.add_argument("--provider", nargs="+", choices=PROVIDERS, default=list(PROVIDERS))
    given, sound = parser.parse_args(), True
    os.environ.update(rig.openvino_environment() if given.provider != ["cpu"] else {})
    for provider in given.provider:
        for model in filter(MODELS.__contains__, given.model):
            if model in ("whisper-merged", "t5") and provider != "cpu":
                continue  # OpenVINO cannot convert the `If` of Whisper's merged decoder, and T5's is alike.
            case = verify({"s": MODELS[model]() | PROVIDERS[provider]})
            describe(f"{model}, {provider}", case, "s")
            sound &= case["verdict"] == "pass"
        if "faults" in given.model:
            sound &= faults(provider)
    if "int4-against-fp32" in given.model:
        fp32, int4 = MODELS["smollm2-fp32"](), MODELS["smollm2-int4"]()
        case = verify({"fp32": fp32 | {"verify": False}, "int4": int4 | {"verify": {"against": "fp32"}}})
        describe("int4 against fp32", case, "int4")
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
