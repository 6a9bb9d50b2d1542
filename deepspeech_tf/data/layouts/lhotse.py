"""Lhotse's cuts, or its supervisions with the recordings beside them. A supervision is a row."""

import os
import sys
from collections.abc import Collection, Iterator
from typing import Any

from deepspeech_tf.data.layouts.json_values import Entry, read_entries
from deepspeech_tf.data.layouts.paths import FileFinder, folders_around
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, find_audio, parse_seconds
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError

SHAR_CURE = (
    'in Lhotse, run CutSet.from_shar(in_dir=FOLDER).save_audios("audio").to_file("cuts.jsonl"), '
    "and give that file"
)
_SUPERVISION_KEYS = {"id", "recording_id", "start", "duration", "channel"}
# Other transforms change the times, or add sounds that the file does not hold.
_HARMLESS_TRANSFORMS = ("Resample", "Volume")


def is_lhotse(keys: Collection[str]) -> bool:
    """Whether these are the keys of a cut or of a supervision."""
    is_mixed_cut = "tracks" in keys and "type" in keys
    return "supervisions" in keys or is_mixed_cut or {*keys} >= _SUPERVISION_KEYS


def read_lhotse(
    file: str, head: str, entries: Iterator[Entry], config: ReadingConfig
) -> Iterator[Row]:
    reader, recordings = _Reader(file, config), None
    for line, entry, _ in entries:
        try:
            if isinstance(entry, RowFault):
                raise entry
            if "recording_id" in entry and "supervisions" not in entry:
                if recordings is None:
                    recordings = _recordings_beside(file, head, config)
                recording = recordings.get(entry["recording_id"])
                entry = {"supervisions": [entry], "recording": recording}
            yield from reader.rows(line, entry)
        except RowFault as fault:
            yield fault.at(file, line)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError):
            reason = "the entry is not as Lhotse writes it"
            yield RowFault(reason, "write the manifest again").at(file, line)


def _recordings_beside(file: str, head: str, config: ReadingConfig) -> dict[str, Any]:
    folder, name = os.path.split(file)
    other = os.path.join(folder, name.replace("supervisions", "recordings"))
    if other == file or not os.path.isfile(other):
        raise UserError(
            f"{file} holds Lhotse's supervisions, and names no audio. Give its cuts, or keep the "
            "recordings beside it, under the same name with recordings in place of supervisions."
        )
    # Lhotse writes both files in one form, so the same head serves.
    values = (entry.value for entry in read_entries(other, head, config))
    return {str(value.get("id")): value for value in values if isinstance(value, dict)}


class _Reader:
    def __init__(self, file: str, config: ReadingConfig) -> None:
        self._file, self._needs_text = file, config.needs_text
        self._finder = FileFinder(folders_around(os.path.dirname(file)))
        self._overhanging: set[tuple[str, str]] = set()

    def rows(self, line: int, cut: Any) -> Iterator[Row]:
        if "tracks" in cut:
            speech = [t["cut"] for t in cut["tracks"] if "supervisions" in t["cut"]]
            if len(speech) != 1:
                raise RowFault("the cut mixes several others", "give the cuts from before mixing")
            [cut] = speech
        if not cut.get("recording"):
            raise RowFault("the entry has no recording", "keep it in the manifest", "missing_audio")
        if any(
            t["name"] not in _HARMLESS_TRANSFORMS for t in cut["recording"].get("transforms") or ()
        ):
            reason = "the cut is a perturbed copy of its recording"
            raise RowFault(reason, "give the cuts from before augmentation")
        whole = {"start": "0", "duration": cut.get("duration"), "channel": cut.get("channel")}
        for supervision in cut["supervisions"] or [whole]:
            try:
                if row := self._row(line, cut, supervision):
                    yield row
            except RowFault as fault:
                yield fault.at(self._file, line, str(supervision.get("id", "")))

    def _row(self, line: int, cut: Any, supervision: Any) -> Utterance | None:
        text = supervision.get("text")
        if not isinstance(text, str) and self._needs_text:
            raise RowFault("the entry has no text", "add it, or remove the entry", "missing_text")
        start = float(supervision["start"])  # From the cut's start, so it may be negative.
        offset = parse_seconds(str(round(float(cut.get("start", 0)) + start, 8)), "start")
        duration = parse_seconds(str(supervision["duration"]), "duration")
        end = parse_seconds(str(cut.get("duration", start + duration)), "duration")
        # A supervision that overhangs several cuts is listed whole in each, so it is read once.
        if start < 0 or start + duration > end + 1e-3:
            if (key := (supervision["recording_id"], supervision["id"])) in self._overhanging:
                return None
            self._overhanging.add(key)
        named = supervision.get("channel") or cut.get("channel") or "0"
        audio, channel = self._source(
            cut["recording"], named if isinstance(named, list) else [named]
        )
        speaker = sys.intern(name if isinstance(name := supervision.get("speaker"), str) else "")
        return Utterance(
            audio,
            text if isinstance(text, str) else "",
            self._file,
            line,
            offset,
            duration,
            speaker,
            channel,
        )

    def _source(self, recording: Any, channels: list[str]) -> tuple[str, int | None]:
        """The file that holds the first of `channels`, and the channel to read in that file."""
        source = next((s for s in recording["sources"] if channels[0] in s["channels"]), None)
        if source is None:
            reason = f"the recording has no channel {str(channels[0])[:20]}"
            raise RowFault(reason, "correct the channel", "bad_channel")
        if str(source["type"]).startswith("shar"):
            raise UserError(
                f"{self._file} is a part of Lhotse Shar, which is not read: {SHAR_CURE}."
            )
        if source["type"] != "file":
            reason = f"the audio is of the type {str(source['type'])[:20]!r}, and not a file"
            raise RowFault(reason, "save the audio with Lhotse's save_audios", "not_a_file")
        is_all = set(channels) >= set(source["channels"])
        channel = None if is_all else source["channels"].index(channels[0])
        return find_audio(self._finder, source["source"]), channel
