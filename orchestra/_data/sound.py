"""Sound files as a model's inputs: the waveform, or Whisper's spectrogram."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestra._base.findings import refusal
from orchestra._config.preprocess import PreprocessConfig
from orchestra._data.convert import numpy_type
from orchestra._data.exporter import PROCESSOR, Exporter
from orchestra._data.fitting import fixed_size, only_input
from orchestra._data.sample import Arrays, Sample
from orchestra._data.stored import reading
from orchestra.plugin import Tensor

LONGEST_CLIP_S = 600
_MOST_VALUES = 1 << 27
_USUAL_NAMES = ("input_features", "input_values", "input", "audio", "waveform", "speech", "x")
_RATE_NAMES = ("sr", "sample_rate", "sampling_rate")
_MASK = "attention_mask"
_TABLE = """\
Put preprocessor_config.json beside the model, or fill this in as your application does it:
  [defaults.preprocess]
  sample_rate = 16000
  standardize = false  # true gives each clip a mean of 0 and a variance of 1
For a spectrogram other than Whisper's, set preprocess = "file.py:function"."""

Wave = NDArray[np.float32]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not all(map(importlib.util.find_spec, ("soundfile", "soxr"))):
        hint = 'pip install "orchestra-ort[audio]"'
        raise refusal("data_format", "sound needs the soundfile and soxr packages", key="data", hint=hint)
    import soundfile

    with reading(path, "data"), path.open("rb") as file:
        try:
            with soundfile.SoundFile(file) as clip:
                if clip.frames > min(LONGEST_CLIP_S * clip.samplerate, _MOST_VALUES // clip.channels):
                    message = f"{path} is over the limit of {LONGEST_CLIP_S} s, or {_MOST_VALUES:,} values"
                    raise refusal("data_too_large", message, key="data", hint="Cut it into clips.")
                yield clip
        except soundfile.LibsndfileError as error:
            message = f"{path} is damaged, or is not sound in a format that can be read: {error.error_string}"
            raise refusal("data_unreadable", message, key="data", hint="Save it as WAV or FLAC.") from None


def _decode(path: Path) -> tuple[Wave, int]:
    with _opened(path) as clip:
        channels = clip.read(dtype="float32", always_2d=True)
        if not channels.size or not np.isfinite(channels).all() or _is_cut_short(clip.extra_info):
            message = f"{path} is empty or cut short, or holds values that are not finite"
            raise refusal("data_unreadable", message, key="data", hint="Save or copy it again.")
        return channels.mean(axis=1), clip.samplerate


def _is_cut_short(log: str) -> bool:
    """libsndfile reads what there is, and only logs it. A WAV written to a pipe claims 2 GiB or more."""
    claims = [line.split() for line in log.splitlines() if line.startswith("data : ") and "should be" in line]
    return any(int(words[-1].rstrip(")")) < int(words[2]) < 0x7FFF0000 for words in claims)


def check_clip(path: Path) -> None:
    _decode(path)


def read_clip(path: Path, rate: int) -> Wave:
    """Give it in mono, at this rate."""
    wave, own_rate = _decode(path)
    if own_rate == rate:
        return wave
    import soxr

    resampled: Wave = soxr.resample(wave, own_rate, rate)
    return resampled


class SoundPreprocessor:
    def __init__(
        self, inputs: Sequence[Tensor], exporter: Exporter, asked: PreprocessConfig, *, streams: bool
    ) -> None:
        """A model that `streams` gets each clip whole, to be cut into chunks."""
        fitting = [t for t in inputs if "float" in t.dtype and len(t.shape or ()) in (1, 2, 3)]
        self._input = tensor = only_input(fitting, inputs, "sound", _USUAL_NAMES)
        self._mask = next((t for t in inputs if t.name == _MASK), None)
        self._rates = [t for t in inputs if t.name in _RATE_NAMES]
        settings = exporter.settings(PROCESSOR)
        kind = settings.get("feature_extractor_type", "Wav2Vec2" if "sampling_rate" in settings else "")
        self._is_whisper = str(kind).startswith("Whisper")
        if not (self._is_whisper or str(kind).startswith("Wav2Vec2")):
            settings = {}
        try:
            self._rate = int(asked.sample_rate or settings["sampling_rate"])
            self._bands = int(settings.get("feature_size", 80))
            self._window, self._hop = int(settings.get("n_fft", 400)), int(settings.get("hop_length", 160))
            seconds = int(settings.get("chunk_length", 30))
        except (KeyError, TypeError, ValueError):
            message = f'nothing that Orchestra can follow says how sound is prepared for "{tensor.name}"'
            raise refusal("no_preprocess", message, key="preprocess", hint=_TABLE) from None
        self._standardize = asked.standardize
        if asked.standardize is None:
            self._standardize = bool(settings.get("do_normalize", bool(settings) and not self._is_whisper))
        self._length = None if streams else fixed_size(tensor, -1)
        if self._is_whisper:
            self._length = self._length * self._hop if self._length else seconds * self._rate
        elif len(tensor.shape or ()) == 3 and fixed_size(tensor, 1) != 1:
            message = f'"{tensor.name}" has the shape {list(tensor.shape or ())}, which is no mono waveform'
            raise refusal("no_preprocess", message, key="preprocess", hint=_TABLE)
        steps = [f"mono at {self._rate:,} Hz"]
        steps += ["standardised"] if self._standardize else []
        steps += [f"padded to {self._length / self._rate:g} s"] if self._length else []
        steps += [f"{self._bands} log-mel bands"] if self._is_whisper else []
        self.description = ", ".join([*steps, f"as in {PROCESSOR if settings else 'preprocess'}"])

    def check_length(self, sample: Sample) -> None:
        """Refuse a clip that would lose its end, since its label is for the whole."""
        with _opened(sample.file) as clip:
            length = round(clip.frames * self._rate / clip.samplerate)
        if self._length and length > self._length:
            message = (
                f"{sample.file} lasts {length / self._rate:g} s, "
                f"and the model takes {self._length / self._rate:g} s"
            )
            hint = "Cut it into clips. For a model that carries state, set stream = true."
            raise refusal("data_too_large", message, key="data", hint=hint)

    def __call__(self, samples: Sequence[Sample]) -> Arrays:
        waves = [read_clip(sample.file, self._rate)[: self._length] for sample in samples]
        batch = np.zeros((len(waves), self._length or max(map(len, waves))), np.float32)
        mask = np.zeros(batch.shape, bool)
        for row, wave in enumerate(waves):
            if self._standardize:
                wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
            batch[row, : len(wave)], mask[row, : len(wave)] = wave, True
        rank = len(self._input.shape or ())
        values: NDArray[Any] = batch[0] if rank == 1 else batch
        if self._is_whisper:
            values, mask = np.stack([self._log_mel(row) for row in batch]), mask[:, :: self._hop]
        elif rank == 3:
            values = batch[:, None]
        made = {self._input.name: values.astype(numpy_type(self._input.dtype))}
        if self._mask:
            made[_MASK] = mask.astype(numpy_type(self._mask.dtype))
        for tensor in self._rates:
            made[tensor.name] = np.full([1] * len(tensor.shape or ()), self._rate, numpy_type(tensor.dtype))
        return made

    def _log_mel(self, wave: Wave) -> NDArray[Any]:
        padded = np.pad(wave, self._window // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, self._window)[:: self._hop][:-1]
        power = np.abs(np.fft.rfft(frames * np.hanning(self._window + 1)[:-1])) ** 2
        levels = np.log10(np.maximum(_mel_filters(self._bands, self._window, self._rate) @ power.T, 1e-10))
        scaled: NDArray[Any] = (np.maximum(levels, levels.max() - 8) + 4) / 4
        return scaled


@functools.cache
def _mel_filters(bands: int, window: int, rate: int) -> NDArray[Any]:
    """Give Slaney's filters to 8 kHz. His scale is linear to 1 kHz, which is 15, and then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(window, 1 / rate)
    return np.array(
        [np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)]
    )
