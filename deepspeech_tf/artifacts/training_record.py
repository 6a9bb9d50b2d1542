"""Which audio a model trained on, as hashes and times, so that scoring can tell it from new."""

import dataclasses
import functools
import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError

RECORD_FILE = "trained_on.npz"
_MIXED = -1
_SPAN = np.dtype([("recording", "<u8"), ("start", "<f4"), ("end", "<f4"), ("channel", "i1")])
# Neighbouring spans overlap a little, where their times were rounded or padded.
_SECONDS_OF_SLACK = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingRecord:
    """With no arguments, that of a model whose history is unknown. Every array is sorted."""

    clips: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, "<u8"))
    """A hash of each row's samples, which finds them again in another file or format."""
    spans: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, _SPAN))
    """Where each row lies in its file, which finds it again however that file is cut."""
    corpus: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, "<u4"))
    """A checksum of each row with its transcript, for the latest corpus alone."""
    is_complete: bool = False
    """Whether the model trained on nothing else."""

    @classmethod
    def of(cls, rows: Sequence[Utterance], earlier: "TrainingRecord | None" = None) -> Self:
        """For a model that learns from screened `rows`, from scratch or after `earlier`."""
        earlier = earlier or cls(is_complete=True)
        clips, spans = _clips_and_spans(rows)
        corpus = row_checksums(rows)
        if np.array_equal(corpus, earlier.corpus):
            return cls(earlier.clips, earlier.spans, corpus, earlier.is_complete)
        spans = np.concatenate([earlier.spans, spans])
        spans = spans[np.lexsort([spans[name] for name in reversed(_SPAN.names or ())])]
        spans = spans[np.append(True, spans[1:] != spans[:-1])]
        return cls(np.union1d(earlier.clips, clips), spans, corpus, earlier.is_complete)

    def covers(self, rows: Sequence[Utterance]) -> list[bool | None]:
        """Whether the model trained on each screened row's audio, or None if that is unknown."""
        clips, spans = _clips_and_spans(rows)
        found = np.isin(clips, self.clips)
        firsts, stops = (
            self.spans["recording"].searchsorted(spans["recording"], s) for s in ("left", "right")
        )
        for index in np.flatnonzero(~found & (firsts < stops)):
            _, start, end, channel = spans[index]
            trained = self.spans[firsts[index] : stops[index]]
            if channel != _MIXED:
                trained = trained[np.isin(trained["channel"], (channel, _MIXED))]
            overlaps = np.minimum(trained["end"], end) - np.maximum(trained["start"], start)
            found[index] = (overlaps > min(_SECONDS_OF_SLACK, (end - start) / 2)).any()
        return [is_found or (False if self.is_complete else None) for is_found in found.tolist()]

    def without_transcripts(self) -> Self:
        return dataclasses.replace(self, corpus=self.corpus[:0])

    @functools.cached_property
    def content(self) -> bytes:
        """The record as a NumPy archive. Each column is stored apart, to compress well."""
        columns: dict[str, Any] = {name: self.spans[name] for name in _SPAN.names or ()}
        columns |= {"clips": self.clips, "corpus": self.corpus}
        file = io.BytesIO()
        np.savez_compressed(file, is_complete=self.is_complete, **columns)
        return file.getvalue()

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            return cls.from_content(path.read_bytes())
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{path} is damaged: restore it from a copy, or remove it.") from error

    @classmethod
    def from_content(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as saved:
            spans = np.zeros(len(saved["recording"]), _SPAN)
            for name in _SPAN.names or ():
                spans[name] = saved[name]
            return cls(saved["clips"], spans, saved["corpus"], bool(saved["is_complete"]))


def row_checksums(rows: Sequence[Utterance]) -> np.ndarray:
    """What a corpus holds, whatever the names and the order of its files."""
    keys = (ascii((row.audio_hashes[8:], row.part, row.text)).encode() for row in rows)
    return np.sort(np.fromiter(map(zlib.crc32, keys), "<u4"))


def _clips_and_spans(rows: Sequence[Utterance]) -> tuple[np.ndarray, np.ndarray]:
    spans = np.zeros(len(rows), _SPAN)
    hashes = np.frombuffer(b"".join(row.audio_hashes for row in rows), "<u8")
    clips, spans["recording"] = hashes.reshape(-1, 2).T
    spans["start"] = [row.offset or 0 for row in rows]
    spans["end"] = [(row.offset or 0) + (row.duration or 0) for row in rows]
    spans["channel"] = [_MIXED if row.channel is None else row.channel for row in rows]
    return clips, spans
