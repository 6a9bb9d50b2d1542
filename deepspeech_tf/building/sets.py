"""Checking a build's corpus and dividing it, with one decoding of its audio."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from deepspeech_tf.artifacts import run_folder
from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.checking.check import Report, check_rows
from deepspeech_tf.data import measuring
from deepspeech_tf.data.corpus import Corpora, read_rows, sets_named, sets_of, without_model_labels
from deepspeech_tf.data.layouts.folders import SeveralCorpora
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.layouts.sidecars import NO_TRANSCRIPT
from deepspeech_tf.data.measuring import Clip
from deepspeech_tf.data.rejections import row_counts, skipped_rows_by_kind
from deepspeech_tf.data.screening import Corpus, screen
from deepspeech_tf.data.settings import CorpusConfig, TranscriptConfig
from deepspeech_tf.data.splitting import (
    REPORT_FILE,
    SetSizes,
    SplitReport,
    divide,
    manifest_of,
    write_sets,
)
from deepspeech_tf.data.utterance import LeftOut, Rejection, Utterance
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.errors import UserError, printable
from deepspeech_tf.settings import part
from deepspeech_tf.storage.atomic import atomic_file
from deepspeech_tf.storage.cache import Cache
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig

log = logging.getLogger(__name__)

# Beyond this, more dev or test speech hardly narrows an error rate's interval.
_MOST_HELD_OUT_HOURS = 5
# A model of 100 frames a second, which needs no download. What it cannot align, none can.
_ANY_MODEL = DeepSpeech2Config(conv_strides=("1", "1"))


@dataclasses.dataclass(frozen=True)
class Sets:
    """The rows name their own files and lines, and have their text as it was written."""

    split: SplitReport
    text: TextConfig
    """The spelling that training will choose, near enough to plan by."""
    clips: Mapping[bytes, Clip]
    """What decoding showed, by a row's `audio_hashes`."""

    def __getitem__(self, name: str) -> Sequence[Utterance]:
        return self.split.sets[name]

    def to_score(self, name: str, text: TextConfig) -> Corpus:
        """A set as screening would give it to a model that spells by `text`."""
        rows = [dataclasses.replace(row, text=normalize(row.text, text)) for row in self[name]]
        whole = self.split.corpus
        rejected = [row for row in whole.rejected if row.split == name]
        left_out = [row for row in whole.left_out if row.split == name]
        return Corpus(rows, rejected, left_out, whole.alphabet)

    def hand_to(self, run: Path, manifest: Path, rows: Sequence[Utterance]) -> None:
        """Tell a run what the audio of a `manifest` holds, so that it decodes none to check it."""
        [(path, listed)] = read_rows([manifest], TranscriptConfig())
        clips = [self.clips[row.audio_hashes] for row in rows]
        measuring.remember(listed, clips, Cache(run / run_folder.CACHE_FOLDER), path)


def hours_of(rows: Sequence[Utterance]) -> float:
    return sum(row.duration or 0 for row in rows) / 3600


def make_sets(config: BuildConfig, folder: BuildFolder) -> Sets:
    """Write `sets/`. Raises UserError if no model could come of the corpus."""
    reading, corpora = part(CorpusConfig, config), _read(config)
    rows: list[Utterance] = []
    clips: dict[bytes, Clip] = {}

    def keep(_: int, row: Utterance, clip: Clip, written: str) -> None:
        rows.append(dataclasses.replace(row, text=written))
        clips[row.audio_hashes] = clip

    report = check_rows(_only(corpora, "", "train"), reading, _ANY_MODEL, folder.cache, keep)
    # Scored rows need only be readable, as leaving out the hard ones would flatter a model.
    scored = [
        _labelled(screen(_only(corpora, name), reading, report.text, folder.cache, keep), name)
        for name in ("dev", "test")
    ]
    parts = [report.corpus, *scored]
    corpus = Corpus(
        rows,
        [row for each in parts for row in each.rejected],
        [row for each in parts for row in each.left_out],
        report.corpus.alphabet,
    )
    _report(report, corpus, folder)
    for name, each in zip(("dev", "test"), scored, strict=True):
        if each.rows_read and not any(row.text for row in each.utterances):
            raise UserError(f"No row of the {name} set has readable audio and words: correct it.")

    places = _earlier_places(rows, folder)
    if places and config.given().keys() & {"dev_share", "test_share"}:
        log.info("Old rows keep their sets, so the shares act only on new ones.")
    places |= {index: "train" for index, row in enumerate(rows) if row.split == "train"}
    rows = _without_earlier_leaks(_without_leaks(rows), places, folder)
    corpus = dataclasses.replace(corpus, utterances=rows)
    split = divide(corpus, _sizes(config, rows), config.random_seed, places)
    if not split.sets["train"]:
        raise UserError("No row is left to train on: add recordings to --files.")
    _record_places(split, folder)
    write_sets(split, folder.sets)
    return Sets(split, report.text, clips)


def _read(config: BuildConfig) -> Corpora:
    """Every row, with "train", "dev" or "test" as its `split` if it may be in no other set."""
    reading, corpora = part(TranscriptConfig, config), []
    for name, path, rows in _read_files(config.files, reading):
        named = sets_of(rows)
        sets = [name or named.get(row.split, "train") for row in rows]
        if unused := sets.count("unused"):
            log.info("%d rows of %s are of no train, dev or test set, and are left.", unused, path)
        for each in sorted({*sets} - {"unused"}):
            members = [row for row, its in zip(rows, sets, strict=True) if its == each]
            corpora.append(_in_set(path, members, "" if each == "train" else each))
    for name in ("train", "dev", "test"):
        given = read_rows(getattr(config, f"{name}_files"), reading, name)
        corpora += [_in_set(path, rows, name) for path, rows in given]
    return corpora


def _read_files(
    paths: Sequence[str], reading: TranscriptConfig
) -> Iterator[tuple[str, str, list[Row]]]:
    """Each corpus, after "dev" or "test" if its name says so and another's says "train"."""
    sets = _sets_by_name(paths)
    for path, name in sets.items():
        if len(sets) > 1 and (named := _set_of(path)) in ("dev", "test") and not name:
            log.warning("%s is divided like the rest. --%s_files would hold it out.", path, named)
        try:
            yield (name if name in ("dev", "test") else ""), *read_rows([path], reading)[0]
        except SeveralCorpora as several:
            inside = _sets_by_name(several.paths)
            if path in inside or not any(inside.values()):
                raise
            chosen = [each for each, its in inside.items() if its != "unused"]
            log.info("Of %s, build takes %s.", path, ", ".join(map(os.path.basename, chosen)))
            if left := [os.path.basename(each) for each in inside if each not in chosen]:
                log.warning("It leaves out %s. --train_files adds corpora.", ", ".join(left))
            yield from _read_files(chosen, reading)


def _set_of(path: str) -> str:
    """What its name would mean beside a corpus named train."""
    return _sets_by_name([path, "train"])[path]


def _sets_by_name(paths: Sequence[str]) -> dict[str, str]:
    names = {path: os.path.basename(os.path.abspath(path)) for path in paths}
    named = sets_named(names.values())
    return {path: named[name] if "train" in named.values() else "" for path, name in names.items()}


def _in_set(path: str, rows: list[Row], name: str) -> tuple[str, list[Row]]:
    # In a scored set, an empty transcript says that nothing is spoken.
    is_scored = name in ("dev", "test")
    rows = without_model_labels(rows) if is_scored else [*map(_unless_empty, rows)]
    rows = [
        LeftOut(**dataclasses.asdict(row))
        if isinstance(row, Rejection) and row.reason == NO_TRANSCRIPT
        else row
        for row in rows
    ]
    return os.path.join(path, name), [dataclasses.replace(row, split=name) for row in rows]


def _unless_empty(row: Row) -> Row:
    """A recording that waits for its transcript is no fault of the corpus."""
    if isinstance(row, Utterance) and not row.text.strip():
        return Rejection(row.file, row.line, row.audio, "missing_text", NO_TRANSCRIPT, "type one")
    return row


def _only(corpora: Corpora, *names: str) -> Corpora:
    return [(path, [*rows]) for path, rows in corpora if rows[0].split in names]


def _labelled(corpus: Corpus, name: str) -> Corpus:
    return dataclasses.replace(
        corpus,
        rejected=[dataclasses.replace(row, split=name) for row in corpus.rejected],
        left_out=[dataclasses.replace(row, split=name) for row in corpus.left_out],
    )


def _report(report: Report, corpus: Corpus, folder: BuildFolder) -> None:
    for finding in report.findings:
        row, detail = finding.rows[0]
        first = printable(f"{row.file}:{row.line}: {detail}")
        log.warning("%s There are %d, such as %s", finding.message, finding.count, first)
    full_list = "`deepspeech-tf check`" if report.refusal else str(folder.sets / REPORT_FILE)
    for line in filter(None, skipped_rows_by_kind(corpus, full_list)):
        log.info("%s", line)
    log.info("%s", row_counts(corpus, "kept"))
    if report.dropped_hours:
        log.warning("%s", report.dropped_hours)
    if report.refusal:
        raise UserError(report.refusal)


def _sizes(config: BuildConfig, rows: Sequence[Utterance]) -> SetSizes:
    share = min(SetSizes.dev_share, _MOST_HELD_OUT_HOURS / hours_of(rows))
    return SetSizes(**{"dev_share": share, "test_share": share} | config.given(SetSizes))


def _without_leaks(rows: list[Utterance]) -> list[Utterance]:
    """A row whose audio is in a given test set, or a given dev set, serves in no other."""
    for name in ("test", "dev"):
        if not (held := [row for row in rows if row.split == name]):
            continue
        is_twin = TrainingRecord.of(held).covers(rows)
        twins = {i for i, row in enumerate(rows) if is_twin[i] and row.split not in (name, "test")}
        if twins:
            log.warning("%d rows have audio of the %s set, and serve only there.", len(twins), name)
        rows = [
            dataclasses.replace(row, split="unused") if index in twins else row
            for index, row in enumerate(rows)
        ]
    return rows


def _without_earlier_leaks(
    rows: list[Utterance], places: Mapping[int, str], folder: BuildFolder
) -> list[Utterance]:
    """Audio that has been held out is never trained on. A row that cannot stay so is unused."""
    given, barred = {row.split for row in rows}, set()
    for name in ("dev", "test"):
        was_held = _read_record(name, folder).covers(rows)
        barred |= {
            index
            for index, row in enumerate(rows)
            if was_held[index]
            and row.split in ("", "train")
            and (row.is_model_labelled or places[index] == "train" or places[index] in given)
        }
    if barred:
        first = rows[min(barred)]
        log.warning(
            "%d rows, such as %s:%d, have audio of an earlier dev or test set, and are not used. "
            "To divide the corpus afresh, choose a new --output_dir.",
            *(len(barred), first.file, first.line),
        )
    return [
        dataclasses.replace(row, split="unused") if index in barred else row
        for index, row in enumerate(rows)
    ]


def _record_path(name: str, folder: BuildFolder) -> Path:
    return folder.work / f"ever-in-{name}.npz"


def _read_record(name: str, folder: BuildFolder) -> TrainingRecord:
    path = _record_path(name, folder)
    return TrainingRecord.from_file(path) if path.exists() else TrainingRecord()


def _earlier_places(rows: Sequence[Utterance], folder: BuildFolder) -> dict[int, str]:
    """The set that each row has been in, whatever its text and its file's name are now.

    A recording that was edited is known by its name. Training comes last, as nothing undoes it.
    """
    places: dict[int, str] = {}
    for name in ("test", "dev", "train"):
        manifest, listed = manifest_of(name, folder.sets), set()
        if manifest.is_file() and manifest.stat().st_size:
            [(_, old)] = read_rows([manifest], TranscriptConfig())
            listed = {_place_in_file(row) for row in old if isinstance(row, Utterance)}
        places |= {i: name for i, row in enumerate(rows) if _place_in_file(row) in listed}
    for name in ("test", "dev", "train"):
        is_known = _read_record(name, folder).covers(rows)
        places |= {index: name for index in range(len(rows)) if is_known[index]}
    return places


def _place_in_file(row: Utterance) -> tuple[object, ...]:
    return row.audio, row.offset or 0, row.channel


def _record_places(split: SplitReport, folder: BuildFolder) -> None:
    """The records only grow, so a recording that is away for one build comes back to its set."""
    for name in ("train", "dev", "test"):
        record = TrainingRecord.of(split.sets[name], _read_record(name, folder))
        with atomic_file(_record_path(name, folder), binary=True) as file:
            file.write(record.content)
