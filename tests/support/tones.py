"""A language of pure tones, which a tiny model learns in seconds."""

import csv
from pathlib import Path

import numpy as np
import soundfile

RATE = 16000
PITCHES = {"a": 400, "b": 800, "c": 1400, "d": 2300, "e": 3400, " ": 5200}
WORDS = ("ab", "bad", "cab", "ace", "bed", "dec", "e", "dab", "cede", "abba")
SYMBOL_SECONDS = 0.08

TINY_MODEL = {"conv_channels": 24, "n_hidden": 24, "rnn_layers": 1, "mel_bins": 20}
TINY_MODEL |= {"conv_strides": ("2", "1")}
QUICK_RECIPE = {"learning_rate": 0.02, "warmup_steps": 10, "batch_size": 8, "dropout_rate": 0.0}
NO_AUGMENTATION = {"speed_perturbation": 0, "frequency_masks": 0, "time_masks_per_second": 0}
STREAMING = {"bidirectional": False, "feature_normalization": "causal", "lookahead_frames": 2}


def synthesize(text, seed=0, rate=RATE, seconds=None):
    """Each symbol is a tone and a short gap, over faint noise, with 0.1 s at each end
    unless `seconds` fixes the whole length.
    """
    random = np.random.default_rng(seed)
    symbol_seconds = seconds / len(text) if seconds else SYMBOL_SECONDS
    times = np.arange(round(0.75 * symbol_seconds * rate)) / rate
    gap, margin = (
        np.zeros(round(0.25 * symbol_seconds * rate)),
        np.zeros(0 if seconds else rate // 10),
    )
    pieces = [margin]
    for symbol in text:
        pitch = PITCHES[symbol] * random.uniform(0.97, 1.03) * rate / RATE
        pieces += [0.3 * np.hanning(len(times)) * np.sin(2 * np.pi * pitch * times), gap]
    samples = np.concatenate([*pieces, margin])
    return (samples + random.normal(0, 0.002, len(samples))).astype(np.float32)


def sentences(count, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(1, 4))) for _ in range(count)]


def write_corpus(folder, texts, name="train", seed=0, rate=RATE, seconds=None):
    """Write WAV files and a Mozilla CSV, and return the CSV. `seconds` fixes each clip's length."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f"{name}.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["wav_filename", "transcript"])
        for number, text in enumerate(texts):
            clip = f"{name}-{number:03}.wav"
            soundfile.write(folder / clip, synthesize(text, [seed, number], rate, seconds), rate)
            writer.writerow([clip, text])
    return folder / f"{name}.csv"
