"""`split`: assigning whole groups of rows to the sets, and writing their manifests and report."""

import dataclasses
import functools
import itertools
import os
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deepspeech_tf.data.corpus import read_rows, sets_of
from deepspeech_tf.data.grouping import Grouping, groupings, kept_apart
from deepspeech_tf.data.rejections import row_counts, skipped_rows_by_kind, skipped_rows_json
from deepspeech_tf.data.screening import Corpus, screen
from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import Settings, setting
from deepspeech_tf.storage.outputs import Output
from deepspeech_tf.storage.tables import write_json, write_json_lines
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig

SETS = ("train", "dev", "test", "unused")
REPORT_FILE = "split_report.json"

FORMAT_VERSION = 1

_EXAMPLES_SHOWN = 3
_PAIRS = (("dev", "train"), ("test", "train"), ("test", "dev"))


@dataclasses.dataclass(frozen=True)
class SplitReport:
    """`shares` are those that were asked for, and `notes` say in words what was kept `apart`."""

    sets: Mapping[str, Sequence[Utterance]]
    shares: Mapping[str, float]
    apart: tuple[str, ...]
    notes: Sequence[str]
    corpus: Corpus

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "read": self.corpus.rows_read,
            "sets": self._sizes,
            "kept_apart": self.apart,
            "notes": [*self._all_notes()],
            "shared_sentences": [
                {"set": name, "also_in": other, "rows": counts.total(), "sentences": dict(counts)}
                for (name, other), counts in self.shared_sentences.items()
            ],
            **skipped_rows_json(self.corpus),
        }

    def lines(self) -> Iterator[str]:
        yield from skipped_rows_by_kind(self.corpus, REPORT_FILE)
        yield f"{'':<13}{'rows':>10}{'hours':>10}{'speakers':>10}{'recordings':>12}"
        for name, size in self._sizes.items():
            columns = "{rows:>10,}{hours:>10,.2f}{speakers:>10,}{recordings:>12,}"
            yield f"{name + '.jsonl':<13}" + columns.format(**size)
        yield ""
        yield from self._all_notes()
        for (name, other), counts in self.shared_sentences.items():
            examples = ", ".join(repr(text[:40]) for text, _ in counts.most_common(_EXAMPLES_SHOWN))
            yield (
                f"{counts.total():,} of the {len(self.sets[name]):,} {name} rows have a sentence "
                f"that {other} has too, such as {examples}."
            )
        if not self.shared_sentences:
            yield "No sentence is in two sets."
        yield row_counts(self.corpus, "written")

    def _all_notes(self) -> Iterator[str]:
        yield from self.notes
        rows = (row for row in self.corpus.utterances if not row.is_model_labelled)
        hours = sum(row.duration or 0 for row in rows) / 3600
        for name, wanted in self.shares.items():
            if not wanted / 1.5 < (share := self._sizes[name]["hours"] / hours) < wanted * 1.5:
                yield (
                    f"The {name} set has {share:.1%} of the audio and not {wanted:.1%}, because "
                    "the rows that must stay together come in no better sizes."
                )

    @functools.cached_property
    def _sizes(self) -> dict[str, dict[str, float]]:
        return {
            name: {
                "rows": len(rows),
                "hours": sum(row.duration or 0 for row in rows) / 3600,
                "speakers": len({row.speaker for row in rows} - {""}),
                "recordings": len({row.audio for row in rows}),
            }
            for name, rows in self.sets.items()
        }

    @functools.cached_property
    def shared_sentences(self) -> dict[tuple[str, str], Counter[str]]:
        """For two sets, how often the first has each sentence that the second has too."""
        config = TextConfig()
        texts = {
            name: [normalize(row.text, config) for row in self.sets[name]]
            for name in ("train", "dev", "test")
        }
        shared = {
            (name, other): Counter(filter(({*texts[other]} - {""}).__contains__, texts[name]))
            for name, other in _PAIRS
        }
        return {pair: counts for pair, counts in shared.items() if counts}


@dataclass(frozen=True, kw_only=True)
class SetSizes(Settings):
    """Sizes of the sets."""

    dev_share: float = setting(0.1, "Fraction of the audio for the dev set.", at_least=0, below=1)
    test_share: float = setting(0.1, "Fraction of the audio for the test set.", at_least=0, below=1)
    train_hours: float | None = setting(
        None, "Keep a random subset of the training set, of at most so many hours.", above=0
    )

    def _check(self) -> None:
        if self.dev_share + self.test_share >= 1:
            raise UserError("--dev_share and --test_share leave nothing to train on: lower them.")


@dataclass(frozen=True, kw_only=True)
class SplitConfig(SetSizes, TranscriptConfig):
    """Splitting."""

    files: tuple[str, ...] = setting(
        (), "Corpora to divide, taken together: manifests or folders.", required=True, is_path=True
    )
    output_dir: str = setting(
        "", "Folder for train.jsonl, dev.jsonl and test.jsonl.", required=True, is_path=True
    )
    random_seed: int = setting(1, "Seed of the division.", at_least=0, below=2**31)

    @property
    def outputs(self) -> list[Output]:
        names = [*(f"{name}.jsonl" for name in SETS), REPORT_FILE]
        return [Output("output_dir", os.path.join(self.output_dir, name)) for name in names]


def split(config: SplitConfig) -> SplitReport:
    """Transcripts stay as they are written, so that any text flags can be given later."""
    folder = Path(config.output_dir)
    existing = [path for name in SETS if (path := manifest_of(name, folder)).exists()]
    if existing and not (folder / REPORT_FILE).is_file():
        raise UserError(
            f"{existing[0]} was not written by split, as no {REPORT_FILE} lies beside it: choose "
            "another --output_dir."
        )
    corpus = screen(read_rows(config.files, config), config, None)
    report = divide(corpus, config, config.random_seed)
    write_sets(report, folder)
    return report


def manifest_of(name: str, folder: Path) -> Path:
    return folder / f"{name}.jsonl"


def write_sets(report: SplitReport, folder: Path) -> None:
    write_json(folder / REPORT_FILE, report.to_json())  # First, so that a killed split can rerun.
    for name in SETS:
        # An earlier split's unused rows would now be in two sets.
        if name in report.sets or manifest_of(name, folder).exists():
            rows = (dataclasses.replace(row, split="") for row in report.sets.get(name, ()))
            write_json_lines(manifest_of(name, folder), (row.to_json() for row in rows))


def divide(
    corpus: Corpus, config: SetSizes, seed: int, places: Mapping[int, str] | None = None
) -> SplitReport:
    """The sets that the corpus names are kept. The others are taken from its training rows.

    Of those, each whose index is in `places` goes to that set, with the rows that belong with it.
    """
    rows, named = corpus.utterances, sets_of(corpus.utterances)
    indices: dict[str, list[int]] = {name: [] for name in SETS}
    for index, row in enumerate(rows):
        name = named.get(row.split, "train")
        is_barred = row.is_model_labelled and name != "train"
        indices["unused" if is_barred else name].append(index)
    shares = {"test": config.test_share, "dev": config.dev_share}
    given = [name for name in shares if indices[name]]
    shares = {name: share for name, share in shares.items() if share and name not in given}
    rng, seconds = random.Random(seed), [row.duration or 0.0 for row in rows]
    whole = sum(row.duration or 0.0 for row in rows if not row.is_model_labelled)
    wanted = {name: share * whole for name, share in shares.items()}
    # With `places`, the deal draws ever fewer numbers, and that must not change the subset.
    subset_rng = rng if places is None else random.Random(seed)
    places = {i: name if name in shares else "train" for i, name in (places or {}).items()}

    pool = indices["train"]
    pooled, tried = [rows[index] for index in pool], []
    for grouping in groupings(pooled):
        tried.append(grouping)
        groups = [[pool[member] for member in group] for group in grouping.groups]
        free = [g for g in groups if not any(i in places or rows[i].is_model_labelled for i in g)]
        placed = _placed(groups, places, rows, wanted, is_last=not grouping.apart)
        if placed is None:
            continue
        empty = [name for name in shares if not placed[name]]
        if len(groups) > len(shares) and len(free) >= len(empty):
            break
    else:
        skipped = [*corpus.rejected, *corpus.left_out]
        count = sum(not row.is_model_labelled for row in pooled)
        raise UserError(
            f"--files has too few different clips for {len(shares) + 1} sets: {count:,} of its "
            f"{corpus.rows_read:,} rows can be divided, and have a text that a person wrote."
            + (f" The first that is not used: {skipped[0]}" if skipped else "")
        )
    lacking = {name: wanted[name] - sum(seconds[i] for i in placed[name]) for name in shares}
    keeps_largest = len(free) == len(groups)
    dealt = _deal(free, seconds, lacking, empty, rng, keeps_largest)
    indices |= {name: placed[name] + dealt[name] for name in shares}
    taken = {index for name in shares for index in indices[name]}
    # A held-out voice must not reach training through its model-labelled rows.
    held = (group for group in groups if not taken.isdisjoint(group))
    barred = {index for group in held for index in group if rows[index].is_model_labelled}
    indices["unused"] += barred
    taken |= barred
    indices["train"] = [index for group in groups for index in group if index not in taken]

    notes, apart = [*_what_was_done(pooled, tried)], grouping.apart
    if given:
        apart = kept_apart([[rows[index] for index in indices[name]] for name in SETS[:3]])
        notes = [*_what_was_kept(given, apart)]
    if config.train_hours:
        kept, rest = _subset(indices["train"], seconds, config.train_hours, subset_rng)
        indices |= {"train": kept, "unused": indices["unused"] + rest}
        if not rest:
            notes.append(f"The training set is within --train_hours={config.train_hours:g}.")
    elif not indices["unused"]:
        del indices["unused"]
    sets = {name: [rows[index] for index in sorted(each)] for name, each in indices.items()}
    return SplitReport(sets, shares, apart, notes, corpus)


def _placed(
    groups: list[list[int]],
    places: Mapping[int, str],
    rows: Sequence[Utterance],
    wanted: Mapping[str, float],
    is_last: bool,
) -> dict[str, list[int]] | None:
    """The rows that `places` puts in each of the `wanted` sets, with the rest of their groups.

    None if a looser grouping should be tried: a group lies in two sets already, or hours of new
    speech would be lost to training because their speaker is in the test set.
    """
    placed: dict[str, list[int]] = {name: [] for name in wanted}
    for group in groups:
        names = {places[index] for index in group if index in places}
        if len(names) > 1 and not is_last:
            return None
        home = names.pop() if len(names) == 1 else "train"
        for index in group:
            if (name := places.get(index, home)) in placed and not rows[index].is_model_labelled:
                placed[name].append(index)
    for name, members in placed.items():
        is_swollen = sum(rows[index].duration or 0 for index in members) > 2 * wanted[name]
        if is_swollen and not is_last and any(index not in places for index in members):
            return None
    return placed


def _deal(
    groups: list[list[int]],
    seconds: Sequence[float],
    wanted: Mapping[str, float],
    empty: Sequence[str],
    rng: random.Random,
    keeps_largest: bool,
) -> dict[str, list[int]]:
    """In random order, a group joins a set if that brings the set nearer to its `wanted` seconds.

    Each `empty` set gets at least one. What is left is for training, and includes the largest
    group if `keeps_largest`.
    """
    sizes = [sum(seconds[index] for index in group) for group in groups]
    free = _shuffled(range(len(groups)), rng)
    if keeps_largest:
        free.remove(max(free, key=sizes.__getitem__))
    dealt: dict[str, list[int]] = {name: [] for name in wanted}
    for name, lacking in wanted.items():
        spare = len(free) - sum(other != name and not dealt[other] for other in empty)
        for group in free:
            if sizes[group] < 2 * lacking and len(dealt[name]) < spare:
                dealt[name].append(group)
                lacking -= sizes[group]
        if name in empty and not dealt[name]:
            dealt[name] = [min(free, key=sizes.__getitem__)]
        taken = set(dealt[name])
        free = [group for group in free if group not in taken]
    return {name: [i for group in each for i in groups[group]] for name, each in dealt.items()}


def _subset(
    indices: list[int], seconds: Sequence[float], hours: float, rng: random.Random
) -> tuple[list[int], list[int]]:
    """The rows that are kept, and the rest. With one seed, a larger subset holds a smaller."""
    order = _shuffled(indices, rng)
    totals = itertools.accumulate(seconds[index] for index in order)
    count = sum(total <= 3600 * hours for total in totals)
    if not count:
        raise UserError(f"--train_hours={hours:g} is less than one clip: raise it.")
    return order[:count], order[count:]


def _shuffled(numbers: Sequence[int], rng: random.Random) -> list[int]:
    """Python promises the same `random()` in every version, and not the same `shuffle`."""
    return sorted(numbers, key=lambda _: rng.random())


def _what_was_kept(given: list[str], apart: tuple[str, ...]) -> Iterator[str]:
    yield f"The corpus's own {' and '.join(reversed(given))} rows were kept as they are."
    for name in ("speaker", "recording"):
        doubt = f"One {name} may be in several sets, which flatters the scores."
        yield f"No {name} is in two sets." if name in apart else doubt


def _what_was_done(rows: Sequence[Utterance], tried: list[Grouping]) -> Iterator[str]:
    apart, speakers = tried[-1].apart, {row.speaker for row in rows} - {""}
    unnamed = sum(not row.speaker for row in rows)
    flatters = "so one voice may be in several sets, which flatters the scores"
    if not speakers:
        yield f"No speakers are named, {flatters}. Add a speaker column if you know them."
    elif "speaker" not in apart:
        yield (
            f"There are too few speakers to keep apart: {len(speakers):,}, in "
            f"{len(tried[0].groups)} group(s) once shared recordings join them. The sets share "
            "speakers, which flatters the scores."
        )
    elif unnamed:
        yield f"{unnamed:,} of the {len(rows):,} rows name no speaker, {flatters}."
    elif len(speakers) == len(rows):
        yield f"Each clip has its own speaker. If those are clip names, {flatters[3:]}."
    else:
        yield "No speaker is in two sets."
    if "recording" in apart:
        yield "No recording is in two sets."
    else:
        yield (
            "There are too few recordings to keep apart, so their segments were divided. No two "
            "sets have the same stretch of audio, but they share a room and a microphone."
        )
