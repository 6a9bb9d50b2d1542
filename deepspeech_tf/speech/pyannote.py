"""pyannote's segmentation model, which knows speech from other sounds and when voices change.

It hears ten seconds at a time, and numbers up to three speakers. The numbers hold only within that
window. Its classes are silence, each speaker alone, and each pair.
"""

import itertools
import threading
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

import numpy as np

from deepspeech_tf.artifacts.onnx_files import open_session
from deepspeech_tf.data.audio import resample
from deepspeech_tf.encoders.pretrained.repository import HubRepository, first_line
from deepspeech_tf.errors import UserError
from deepspeech_tf.speech.activity import Activity, Sound, around, dilated, runs, step_samples
from deepspeech_tf.speech.level import activity_of, band_powers
from deepspeech_tf.startup import usable_cores

_NAME = "onnx-community/pyannote-segmentation-3.0"
_REVISION = "733a93b6473d019a773298e08cefa686894b1854"

_RATE = 16000
_WINDOW = 10 * _RATE
_FRAME, _FRAME_SPAN = 270, 991  # In samples, from one frame to the next, and within one.
_WINDOWS_AT_ONCE = 4

# Probabilities of speech. Dogs and roosters are often likely, and so is a word between long pauses.
_POSSIBLE, _LIKELY, _SURE, _SURE_IF_REPEATED = 0.3, 0.5, 0.99, 0.95
_SURE_STEPS, _MARGIN_STEPS = 10, 15
_BESIDE_SURE_STEPS = 100  # Within this of sure speech, possible speech is enough.
_TURN_STEPS = 30  # Whoever speaks alone for less has not taken over.


def fetch() -> Path:
    """The model's file, from the Hugging Face cache or else the hub."""
    return HubRepository(_NAME, _REVISION).fetch("onnx/model.onnx")


def licence() -> bytes:
    return resources.files(__package__).joinpath("pyannote.LICENSE").read_bytes()


class PyannoteDetector:
    def __init__(self, model: Path) -> None:
        # A server has many threads, and each call in progress takes memory.
        self._free_cores = threading.Semaphore(usable_cores())
        try:
            self._session = open_session(model, threads=1)
        except Exception as error:  # A damaged file raises any of a dozen kinds.
            raise UserError(
                f"{model} cannot be loaded ({first_line(error)[:200]}): copy it again, or give "
                "--speech_detector=level."
            ) from error

    def activity(self, samples: np.ndarray, rate: int) -> Activity:
        """The level adds the short pauses and exact edges, which the model was not trained for."""
        powers = band_powers(samples, rate)
        by_level = activity_of(powers)
        sounds, changes = by_level.sounds, by_level.changes
        if not by_level.may_hold_speech:
            return by_level
        audio, step = resample(samples, rate, _RATE), step_samples(rate) * _RATE / rate
        speech, weights = np.zeros((2, len(sounds)))
        times = (np.arange(len(sounds)) + 0.5) * step
        for steps, classes, is_trusted in self._windows(audio, times):
            weight = np.hamming(len(classes))
            speech[steps] += weight * (1 - classes[:, 0])
            weights[steps] += weight
            for change in _changes(classes, powers[0, steps]):
                at = steps.start + change
                if is_trusted[change] and not changes[max(at - 2 * _TURN_STEPS, 0) : at + 1].any():
                    changes[at] = True
        is_speech = self._is_speech(speech / weights, audio, step)
        sounds = np.where(is_speech, sounds, sounds.clip(min=Sound.NOISE))
        return Activity(sounds.astype(np.int8), changes, knows_speakers=True)

    def _is_speech(self, probability: np.ndarray, audio: np.ndarray, step: float) -> np.ndarray:
        """The runs of possible speech that hold sure speech, or come near it.

        A likely run is heard again, alone and repeated. A word then becomes sure, and a bark not.
        """
        held = around(probability, _SURE_STEPS // 2).min(axis=-1)
        is_sure, is_speech = held > _SURE, np.zeros(len(probability), bool)
        is_near = dilated(is_sure, _BESIDE_SURE_STEPS, _BESIDE_SURE_STEPS)
        possible = runs(probability > _POSSIBLE)
        for start, end in possible:
            if held[start:end].max() > _LIKELY and not is_near[start:end].any():
                first, stop = max(start - _MARGIN_STEPS, 0), end + _MARGIN_STEPS
                clip = audio[round(first * step) : round(stop * step)]
                repeated = np.resize(clip, max(_WINDOW // 2, min(len(clip), _WINDOW)))
                [classes] = self._classes([repeated])
                is_sure[start:end] = np.percentile(1 - classes[:, 0], 75) > _SURE_IF_REPEATED
        is_near = dilated(is_sure, _BESIDE_SURE_STEPS, _BESIDE_SURE_STEPS)
        for start, end in possible:
            is_speech[start:end] = is_near[start:end].any()
        return is_speech

    def _windows(
        self, audio: np.ndarray, times: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each window's steps, their [steps, classes], and which are away from its cut ends.

        `times` has the middle of each step, in samples.
        """
        audio = np.pad(audio, (0, max(2 * _FRAME_SPAN - len(audio), 0)))
        last = max(len(audio) - _WINDOW, 0)
        starts = np.linspace(0, last, 1 - (-last // (_WINDOW // 2))).astype(int).tolist()
        heard = self._classes([audio[start : start + _WINDOW] for start in starts])
        for start, classes in zip(starts, heard, strict=True):
            steps = slice(*np.searchsorted(times, [start, start + _WINDOW]).tolist())
            within = times[steps] - start
            frames = np.rint((within - _FRAME_SPAN / 2) / _FRAME).astype(int)
            is_trusted = ((within > _WINDOW / 5) | (start == 0)) & (
                (within < _WINDOW * 4 / 5) | (start == last)
            )
            yield steps, classes[frames.clip(0, len(classes) - 1)], is_trusted

    def _classes(self, windows: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Probabilities [frames, classes] for each window. All have one length."""
        for first in range(0, len(windows), _WINDOWS_AT_ONCE):
            batch = np.stack(windows[first : first + _WINDOWS_AT_ONCE])
            # Its own normalisation gives way in a very quiet recording.
            batch = batch / (10 * batch.std(axis=1, keepdims=True) + 1e-9)
            with self._free_cores:
                [log_probs] = self._session.run(None, {"input_values": batch[:, None]})
            yield from np.exp(log_probs)


def _changes(classes: np.ndarray, power: np.ndarray) -> Iterator[int]:
    """The quietest step between each two turns of different speakers."""
    likeliest, power = classes.argmax(axis=1), around(power, 2).mean(axis=-1)
    turns = sorted(
        (start, end, speaker)
        for speaker in (1, 2, 3)
        for start, end in runs(likeliest == speaker)
        if end - start >= _TURN_STEPS
    )
    for (_, end, speaker), (start, _, following) in itertools.pairwise(turns):
        if speaker != following:
            first, stop = end - _TURN_STEPS // 3, start + _TURN_STEPS // 3
            yield first + int(power[first:stop].argmin())
