"""The synthetic corpus as it is shipped, and as it is unpacked for training.

Each part is one Opus recording and a table of the spans in it. Hundreds of short Opus files
would be larger, and training from Opus would decode it again in every epoch.
"""

import csv
import dataclasses
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile

from deepspeech_tf.storage.atomic import atomic_file, explain_write_errors

PARTS = ("train", "dev", "test")
SAMPLE_RATE = 16000
SHIPPED = Path(__file__).with_name("recordings")

# libsndfile's scale runs from 0 (256 kbit/s) to 1 (6 kbit/s): this is about 16 kbit/s.
_OPUS_COMPRESSION = 0.96


@dataclasses.dataclass(frozen=True)
class Clip:
    text: str
    voice: str
    samples: np.ndarray
    """Mono float32 at SAMPLE_RATE."""


def pack(clips: Sequence[Clip], folder: Path, part: str) -> None:
    """Write `part`.opus and its table, whose spans count samples."""
    ends = np.cumsum([len(clip.samples) for clip in clips])
    rows = [(e - len(c.samples), e, c.voice, c.text) for c, e in zip(clips, ends, strict=True)]
    with (
        atomic_file(folder / f"{part}.opus", binary=True) as file,
        soundfile.SoundFile(
            file, "w", SAMPLE_RATE, 1, "OPUS", format="OGG", compression_level=_OPUS_COMPRESSION
        ) as recording,
    ):
        for clip in clips:
            recording.write(clip.samples)
    _store(folder / f"{part}.csv", _table(("start", "end", "voice", "text"), rows))


def read_clips(part: str, folder: Path = SHIPPED) -> Iterator[Clip]:
    recording, _ = soundfile.read(folder / f"{part}.opus", dtype="float32")
    with open(folder / f"{part}.csv", encoding="utf-8", newline="") as table:
        for row in csv.DictReader(table):
            yield Clip(row["text"], row["voice"], recording[int(row["start"]) : int(row["end"])])


def unpack(part: str, folder: Path) -> list[tuple[Path, str]]:
    """Write `part`/*.wav and Mozilla's `part`.csv, and return each file with its transcript."""
    rows = []
    for number, clip in enumerate(read_clips(part), start=1):
        name, wav = f"{part}/{number:03}.wav", io.BytesIO()
        soundfile.write(wav, clip.samples, SAMPLE_RATE, "PCM_16", format="WAV")
        _store(folder / name, wav.getvalue())
        rows.append((name, len(wav.getvalue()), clip.text))
    _store(folder / f"{part}.csv", _table(("wav_filename", "wav_filesize", "transcript"), rows))
    return [(folder / name, text) for name, _, text in rows]


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()


def _store(path: Path, content: bytes) -> None:
    # A file that is already right keeps its date, so a second run finds the corpus unchanged.
    with explain_write_errors(path):
        if path.is_file() and path.read_bytes() == content:
            return
    with atomic_file(path, binary=True) as file:
        file.write(content)
