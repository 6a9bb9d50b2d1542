"""The work done so far, kept beside the output so that a stopped job can go on."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deepspeech_tf.acoustic import Export
from deepspeech_tf.data.measuring import row_key
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.inference.long_audio.emissions import ClipRunner, Pending
from deepspeech_tf.segmenting.frames import thinned, widened
from deepspeech_tf.segmenting.reading import TextSpan
from deepspeech_tf.segmenting.recordings import Segmented
from deepspeech_tf.segmenting.settings import SegmentConfig
from deepspeech_tf.storage.atomic import explain_write_errors
from deepspeech_tf.storage.cache import Cache, digest

_FORMAT_VERSION = 4  # Raise it when the same inputs come to give other results.


class Journal:
    """Holds each finished recording's result, and the model's output for the one in hand."""

    def __init__(self, config: SegmentConfig) -> None:
        folder = Path(config.progress_dir)
        with explain_write_errors(folder):
            if folder.is_file():  # Progress in an older format.
                folder.unlink()
            folder.mkdir(exist_ok=True)
        self._results, self.clips = Cache(folder / "results"), Cache(folder / "clips")
        export = Export(config.export_dir)
        self._model = digest(_FORMAT_VERSION, export.fingerprint())
        shaping = export.fingerprint(config), config.max_duration, config.speech_detector
        self._job = digest(self._model, shaping)

    def key(self, row: Utterance) -> str:
        return digest(self._job, row_key(row), row.to_json())

    def clip_key(self, samples: np.ndarray) -> str:
        return digest(self._model, hashlib.sha256(samples.tobytes()).digest())

    def get(self, key: str) -> Segmented | None:
        if (entry := self._results.get(key)) is None:
            return None
        seconds, spans = json.loads(entry["json"].item())
        return Segmented(seconds, [TextSpan(*span) for span in spans])

    def put(self, key: str, result: Segmented) -> None:
        self._results.put(key, json=json.dumps(result).encode())
        self.clips.clear()


@dataclass(frozen=True)
class JournaledRunner:
    """Gives the model only the clips that the journal lacks."""

    runner: ClipRunner
    journal: Journal
    classes: int

    def submit(self, clips: Sequence[np.ndarray]) -> list[Pending]:
        keys = list(map(self.journal.clip_key, clips))
        kept = list(map(self.journal.clips.get, keys))
        running = iter(self.runner.submit([c for c, e in zip(clips, kept, strict=True) if not e]))
        return [
            _JournaledClip(self, key, entry["log_probs"] if entry else next(running))
            for key, entry in zip(keys, kept, strict=True)
        ]


@dataclass(frozen=True)
class _JournaledClip:
    """Enters the journal when its result is read."""

    owner: JournaledRunner
    key: str
    source: Pending | np.ndarray

    def result(self) -> np.ndarray:
        if isinstance(self.source, np.ndarray):
            return widened(self.source, self.owner.classes)
        log_probs = self.source.result()
        self.owner.journal.clips.put(self.key, log_probs=thinned(log_probs))
        return log_probs
