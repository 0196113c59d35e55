"""Some seconds of speech, spoken by a Piper voice from the Hub, as Whisper and Silero VAD take it."""

import json
from pathlib import Path

import numpy as np

from rig.cache import cached

RATE = 16_000
_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "The little boat sailed across the sea. We watched it from the hill."
_PHONEMES = "ðə lˈɪɾəl bˈoʊt sˈeɪld əkɹˈɑːs ðə sˈiː.", "wiː wˈɑːtʃt ɪt fɹʌm ðə hˈɪl."  # noqa: RUF001


def speech() -> Path:
    """The folder of `samples.npy`, at 16 kHz with pauses, and `features.npy`, Whisper's spectrogram."""

    def build(folder):
        pause = np.zeros(RATE, np.float32)
        samples = np.concatenate([part for sentence in _spoken() for part in (pause, sentence)] + [pause])
        np.save(folder / "samples.npy", samples)
        np.save(folder / "features.npy", _log_mel(samples))

    return cached("speech", [Path(__file__)], build)


def _spoken():
    import onnxruntime as ort
    from huggingface_hub import hf_hub_download

    voice = json.loads(Path(hf_hub_download(_VOICE[0], f"{_VOICE[1]}.json")).read_bytes())
    session, ids = ort.InferenceSession(hf_hub_download(*_VOICE)), voice["phoneme_id_map"]
    for text in _PHONEMES:
        row = [each for letter in f"^{text}" for each in ids[letter] + ids["_"]] + ids["$"]
        scales = np.array([0, 1, 0], np.float32)  # With no noise, it says the same every time.
        feed = {"input": np.array([row]), "input_lengths": np.array([len(row)]), "scales": scales}
        sound = session.run(None, feed)[0].reshape(-1)
        places = np.arange(0, sound.size - 1, voice["audio"]["sample_rate"] / RATE)
        yield np.interp(places, np.arange(sound.size), sound).astype(np.float32)


def _log_mel(samples, bands=80, window=400, hop=160, frames=3000):
    padded = np.pad(samples, (window // 2, frames * hop + window - samples.size))
    rows = np.lib.stride_tricks.sliding_window_view(padded, window)[::hop][:frames]
    power = np.abs(np.fft.rfft(rows * np.hanning(window + 1)[:-1])) ** 2
    # Slaney's scale is linear up to 1 kHz, which is 15 on it, and logarithmic above.
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(window, 1 / RATE)
    filters = [
        np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)
    ]
    levels = np.log10(np.maximum(np.array(filters) @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4)[None].astype(np.float32)
