"""Synthetic music and noise of many kinds, in which a model must find nothing to train on."""

import numpy as np

RATE = 16000
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16])


def _tone(hertz, partials, slope):
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    audible = [k for k in range(1, partials + 1) if k * hertz.max() < RATE / 2]
    return sum(np.sin(k * phase) / k**slope for k in audible)


def _notes(random, size, beat, root, partials=6, slope=1.0, decay=0.0, vibrato=0.0, rests=0.0):
    notes = []
    while sum(map(len, notes)) < size:
        times = np.arange(int(beat * random.choice([1, 1, 2]) * RATE)) / RATE
        hertz = root * 2 ** (random.choice(_SCALE) / 12) * (1 + vibrato * np.sin(35 * times))
        envelope = np.minimum(1, 60 * np.minimum(times, times[::-1])) * np.exp(-decay * times)
        notes.append(_tone(hertz, partials, slope) * envelope * (random.random() >= rests))
    return np.concatenate(notes)[:size]


def _coloured(random, size, slope):
    spectrum = np.fft.rfft(random.normal(size=size))
    noise = np.fft.irfft(spectrum / (20 + np.fft.rfftfreq(size, 1 / RATE)) ** slope, size)
    return noise / noise.std()


def _wandering(random, size, per_second):
    points = random.random(2 + size * per_second // RATE)
    return np.interp(np.linspace(0, len(points) - 1, size), np.arange(len(points)), points)


def _drums(random, size):
    since_beat = np.arange(size) / RATE % random.uniform(0.2, 0.3)
    kick = np.sin(400 * since_beat) * np.exp(-20 * since_beat)
    return kick + 0.5 * _coloured(random, size, 0.2) * np.exp(-30 * since_beat)


KINDS = {
    "piano": lambda r, n: _notes(r, n, 0.25, 220, decay=4) + _notes(r, n, 0.5, 110, decay=2),
    "organ": lambda r, n: sum(_notes(r, n, 0.6, root, 4) for root in (131, 196, 262)),
    "flute": lambda r, n: _notes(r, n, 0.3, 440, 2, 2, vibrato=0.01, rests=0.2),
    "cello": lambda r, n: _notes(r, n, 0.22, 110, 25, vibrato=0.02, rests=0.25),
    "plucked": lambda r, n: _notes(r, n, 0.15, 147, 12, 1.3, decay=9, rests=0.15),
    "band": lambda r, n: 2 * _drums(r, n) + _notes(r, n, 0.25, 262) + _notes(r, n, 0.5, 65),
    "violin": lambda r, n: _notes(r, n, 0.3, 330, 12, vibrato=0.015, rests=0.1),
    "fast": lambda r, n: _notes(r, n, 0.125, 220, 5, decay=6) + _drums(r, n),
    "drums": _drums,
    "white noise": lambda r, n: _coloured(r, n, 0),
    "wind": lambda r, n: _coloured(r, n, 1) * _wandering(r, n, 1),
    "bursts": lambda r, n: _coloured(r, n, 0.5) * _wandering(r, n, 8) ** 3,
    "clicks": lambda r, n: np.convolve(r.random(n) < 4e-4, r.normal(size=80), "same"),
    "hum": lambda r, n: _tone(np.full(n, 50.0), 20, 0.7) + 0.1 * _coloured(r, n, 0.5),
}


def synthesize(kind, seconds, seed=0):
    random = np.random.default_rng(seed)
    samples = KINDS[kind](random, int(seconds * RATE))
    samples = 0.4 * samples / np.abs(samples).max()
    return (samples + random.normal(0, 0.001, len(samples))).astype(np.float32)
