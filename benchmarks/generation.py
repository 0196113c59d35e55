"""Generation beside onnxruntime-genai, on SmolLM2-135M in int4 and one thread.

PYTHONPATH=tests python benchmarks/generation.py speed|loop|memory [ROUNDS [classic|windowed|pipeline]]

`speed` alternates whole runs. `loop` alternates single tokens in one process, on the thread's CPU time,
which a busy host disturbs far less.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from harness import ORCHESTRA, WORK, interleave, orchestra_session, ratio, run_json

NEW_TOKENS = 64
GENERATIONS = 4
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
TEXT = (
    "The lighthouse keeper climbed the stairs each evening, lit the great lamp, and wrote down every ship "
    "that passed. One night, during the worst storm of the"
)


def prompt_of(folder):
    import tokenizers

    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile().encode(TEXT).ids


def genai_generation(folder):
    """Give a function that starts a generation. Making the generator, and so its cache, is left untimed."""
    import onnxruntime_genai as genai

    config, prompt = genai.Config(str(folder)), np.array(prompt_of(folder), np.int32)
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}))
    model = genai.Model(config)

    decoder = json.loads((folder / "genai_config.json").read_bytes())["model"]["decoder"]
    chunk = decoder["sliding_window"]["window_size"] if "pipeline" in decoder else 1
    length = len(prompt) + -len(prompt) % chunk + NEW_TOKENS  # It counts the prompt's padding.

    def generate():
        options = genai.GeneratorParams(model)
        options.set_search_options(max_length=length, min_length=length, do_sample=False)
        generator = genai.Generator(model, options)

        def tokens():
            generator.append_tokens(prompt)
            for _ in range(NEW_TOKENS):
                generator.generate_next_token()
                yield generator.get_next_tokens()

        return tokens()

    return generate


def our_generation(folder):
    import onnxruntime as ort

    from orchestra._config.schema import SessionConfig
    from orchestra._graph.model import read_model
    from orchestra._models.sources import fetch
    from orchestra._programs.plan import draft_program
    from orchestra._protocol.programs import TOKENS
    from orchestra._runtime.calls import LoadedCall
    from orchestra._runtime.programs import Stepper, zeros

    config = SessionConfig(model=str(folder), generate={"prompt": TEXT, "new_tokens": NEW_TOKENS})
    draft, options = draft_program(lambda source: read_model(fetch(source)), config, {}), ort.SessionOptions()
    options.intra_op_num_threads = 1
    stages = {
        part: LoadedCall(session=ort.InferenceSession(model.info.path, options), run_options=ort.RunOptions())
        for part, model in draft.models.items()
    }
    shared = {source.name: zeros(source) for source in draft.program.states.values()}
    stepper, feed = Stepper(draft.program, stages, shared), draft.make_feed(0, 0)

    return lambda: (step[TOKENS] for step in stepper.steps(feed))


def in_step(generations, clock):
    """Take a token from each generation in turn, and give the figures of each."""
    times, tokens = ({name: [] for name in generations} for _ in range(2))
    for step in range(NEW_TOKENS):
        for name in list(generations)[:: -1 if step % 2 else 1]:
            started = clock()
            token = next(generations[name])
            times[name].append(clock() - started)
            tokens[name].append(int(token[0]))
    return {n: {"first_s": t[0], "per_s": NEW_TOKENS / sum(t), "tokens": tokens[n]} for n, t in times.items()}


def genai_run(folder):
    generate = genai_generation(folder)
    found = [in_step({"": generate()}, time.perf_counter)[""] for _ in range(1 + GENERATIONS)][1:]
    first_s = statistics.mean(each["first_s"] for each in found)
    return found[0] | {"first_s": first_s, "per_s": statistics.harmonic_mean(each["per_s"] for each in found)}


def flags(requests):
    generate = f"generate={{prompt={json.dumps(TEXT)}, new_tokens={NEW_TOKENS}}}"
    return "--set", generate, "--requests", requests, "--set", "run.warmup=0"


def our_run(folder):
    generation = orchestra_session(folder, *flags(GENERATIONS))["generation"]
    tokens = generation["continuations"][0]["tokens"]
    return {
        "first_s": generation["first_token_s"]["mean"],
        "per_s": generation["tokens_per_s"],
        "tokens": tokens,
    }


def report(found):
    ours, theirs = found.values()
    for key, title in (("per_s", "tokens a second"), ("first_s", "seconds to the first token")):
        sides = [[each[key] for each in side] for side in (ours, theirs)]
        print(f"{title}: {ratio(*sides)}:", " against ".join(f"{statistics.median(s):.4g}" for s in sides))
    print("the same tokens:", all(each["tokens"] == theirs[0]["tokens"] for each in ours))


def token_by_token(folder, first, rounds):
    makers = {"ours": our_generation, "genai": genai_generation}
    starts = {name: makers[name](folder) for name in sorted(makers, key=lambda name: name != first)}
    found = [in_step({name: starts[name]() for name in makers}, time.thread_time) for _ in range(1 + rounds)]
    return {name: [each[name] for each in found[1:]] for name in makers}


def peak_memory(model, requests):
    """Give the most that the core and each child held in a run of a tiny decoder."""
    command = [*ORCHESTRA, "run", model, "--set", "generate.new_tokens=32", "--set", "threads=1"]
    process = psutil.Popen([*command, "--requests", str(requests)], cwd=WORK, **QUIET)
    peaks = Counter()
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for each in [process, *process.children()]:
                words = " ".join(each.cmdline())
                role = next((name for name in ("worker", "preparer") if f"_{name}.main" in words), "core")
                peaks[role] = max(peaks[role], each.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0
    return ", ".join(f"{role} {size / 2**20:.1f} MB" for role, size in sorted(peaks.items()))


def tiny_models():
    from rig import decoder_forms

    return {
        "classic": "builtin:decoder",
        "windowed": decoder_forms.with_window(WORK / "windowed.onnx", 16, evicts=True),
        "pipeline": decoder_forms.pipeline(WORK / "pipeline"),
    }


def main(mode, rounds=8, form=None):
    from rig import genai_forms  # Not at the top, since the child below runs in another folder.

    for name in [form] if form else genai_forms.SMOLLM2:
        print(name)
        measure(mode, int(rounds), genai_forms.SMOLLM2[name](), tiny_models()[name])


def measure(mode, rounds, folder, tiny):
    if mode == "speed":
        theirs = [sys.executable, Path(__file__).resolve(), "genai", folder]
        report(interleave({"ours": lambda: our_run(folder), "genai": lambda: run_json(theirs)}, rounds))
    elif mode == "loop":
        for first in ("ours", "genai"):  # The model that is loaded first is the slower, by a few per cent.
            print(f"{first} loaded first")
            report(token_by_token(folder, first, rounds))
    else:
        for requests in (100, 1000):
            print(f"a tiny model, {requests} generations: {peak_memory(tiny, requests)}")
        for requests in (2, 20):
            result = run_json([*ORCHESTRA, "run", folder, "--json", "--set", "threads=1", *flags(requests)])
            held = result["cases"][0]["memory"]["peak_rss_bytes"] / 2**20
            print(f"SmolLM2, {requests} generations, the worker: {held:.1f} MB")


if __name__ == "__main__":
    if sys.argv[1] == "genai":
        print(json.dumps(genai_run(Path(sys.argv[2]))))
    else:
        main(*sys.argv[1:])
