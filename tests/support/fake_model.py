"""An export that needs no training and no TensorFlow: it reads the tone language off a spectrum."""

import numpy as np

from deepspeech_tf.artifacts.export_folder import Description, write_description
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from tests.support import tones

ALPHABET = Alphabet(tuple(sorted(tones.PITCHES)))
MARKER = "fake"


class ToneRuntime:
    """A loud frame gets the symbol of the nearest pitch, and any other is a blank."""

    devices, rounds_shapes = 1, False

    def __init__(self, frame_samples):
        self._size = frame_samples

    def log_probs(self, inputs):
        return [self._frames(clip if len(clip) else np.zeros(1)) for clip in inputs]

    def continue_stream(self, samples, state, *, last):
        samples = np.concatenate([state, samples])
        whole = len(samples) if last else len(samples) // self._size * self._size
        return self._frames(samples[:whole]), samples[whole:]

    def _frames(self, samples):
        frames = np.pad(samples, (0, -len(samples) % self._size)).reshape(-1, self._size)
        peaks = np.abs(np.fft.rfft(frames)).argmax(axis=1) * tones.RATE / self._size
        pitches = [tones.PITCHES[symbol] for symbol in ALPHABET.symbols]
        labels = np.abs(peaks[:, None] - pitches).argmin(axis=1)
        labels[frames.std(axis=1) < 0.09] = ALPHABET.blank
        is_chosen = labels[:, None] == np.arange(ALPHABET.num_classes)
        return np.log(np.where(is_chosen, 0.994, 0.001)).astype(np.float32)


def write_export(folder, **settings):
    """`loading` must be in place to run it."""
    version = folder / "1"
    version.mkdir()
    for name in (MARKER, "saved_model.pb"):
        (version / name).touch()
    spec = ModelSpec(DeepSpeech2Config(**tones.TINY_MODEL | settings), TextConfig(), ALPHABET)
    write_description(version, Description(spec, 1, DecoderConfig()))
    return folder


def loading(real_load):
    """A replacement for `Export.load`, which leaves real exports to `real_load`."""

    def load(export, *arguments, **options):
        if (export.folder / MARKER).exists():
            return ToneRuntime(export.spec.model.frame_samples)
        return real_load(export, *arguments, **options)

    return load
