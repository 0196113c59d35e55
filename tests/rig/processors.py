"""Run transformers' own processors: `python processors.py JOBS.json`, in an interpreter that has them."""

import json
import os
import sys
import wave
from pathlib import Path

os.environ["USE_TORCH"] = "0"  # Importing it takes longer than all the rest.

import numpy as np
import transformers
from PIL import Image


def _read_wave(path):
    with wave.open(path) as clip:
        return np.frombuffer(clip.readframes(clip.getnframes()), "<i2").astype(np.float32) / 32768


def _processor(kind, folder):
    if kind == "pictures":
        processor = transformers.AutoImageProcessor.from_pretrained(folder, use_fast=False)
        return lambda path: processor(Image.open(path).convert("RGB"), return_tensors="np")
    if kind == "sound":
        extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
        return lambda path: extractor(_read_wave(path), sampling_rate=16_000, return_tensors="np")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return lambda texts: tokenizer(*texts, truncation=True, return_tensors="np")


for job in json.loads(Path(sys.argv[1]).read_bytes()):
    process = _processor(job["kind"], job["folder"])
    made = {f"{place} {n}": v for place, item in enumerate(job["items"]) for n, v in process(item).items()}
    np.savez(Path(job["folder"], "wanted.npz"), **made)
