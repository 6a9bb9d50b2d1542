"""Dealing whole groups of rows out to the sets, and writing their manifests."""

import dataclasses
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from deepspeech_tf.config.split import REPORT_FILE, SETS, SplitConfig
from deepspeech_tf.data.screening import Corpus, screen_for_scoring
from deepspeech_tf.data.splitting.grouping import Grouping, groupings, kept_apart
from deepspeech_tf.data.splitting.report import SplitReport
from deepspeech_tf.data.transcripts import read_rows, sets_of
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import write_json, write_json_lines


def split(config: SplitConfig) -> SplitReport:
    """Transcripts stay as they are written, so that any text flags can be given later."""
    folder = Path(config.output_dir)
    paths = {name: folder / f"{name}.jsonl" for name in SETS}
    existing = [path for path in paths.values() if path.exists()]
    if existing and not (folder / REPORT_FILE).is_file():
        raise UserError(
            f"{existing[0]} was not written by split, as no {REPORT_FILE} lies beside it: choose "
            "another --output_dir."
        )
    corpus = screen_for_scoring(read_rows(config.files, config), config, None)
    report = _divide(corpus, config)
    write_json(folder / REPORT_FILE, report.to_json())  # First, so that a killed split can rerun.
    for name, path in paths.items():
        # An earlier split's unused rows would now be in two sets.
        if name in report.sets or path.exists():
            rows = (dataclasses.replace(row, split="") for row in report.sets.get(name, ()))
            write_json_lines(path, (row.to_json() for row in rows))
    return report


def _divide(corpus: Corpus, config: SplitConfig) -> SplitReport:
    """The sets that the corpus names are kept. The others are taken from its training rows."""
    rows, named = corpus.utterances, sets_of(corpus.utterances)
    indices: dict[str, list[int]] = {name: [] for name in SETS}
    for index, row in enumerate(rows):
        name = named.get(row.split, "train")
        is_barred = row.is_model_labelled and name != "train"
        indices["unused" if is_barred else name].append(index)
    shares = {"test": config.test_share, "dev": config.dev_share}
    given = [name for name in shares if indices[name]]
    shares = {name: share for name, share in shares.items() if share and name not in given}

    pool = indices["train"]
    pooled, tried = [rows[index] for index in pool], []
    for grouping in groupings(pooled):
        tried.append(grouping)
        groups = [[pool[member] for member in group] for group in grouping.groups]
        free = [group for group in groups if not any(rows[i].is_model_labelled for i in group)]
        if len(groups) > len(shares) <= len(free):
            break
    else:
        skipped = [*corpus.rejected, *corpus.left_out]
        count = sum(not row.is_model_labelled for row in pooled)
        raise UserError(
            f"--files has too few different clips for {len(shares) + 1} sets: {count:,} of its "
            f"{corpus.rows_read:,} rows can be divided, and have a text that a person wrote."
            + (f" The first that is not used: {skipped[0]}" if skipped else "")
        )
    rng, seconds = random.Random(config.random_seed), [row.duration or 0.0 for row in rows]
    whole = sum(row.duration or 0.0 for row in rows if not row.is_model_labelled)
    wanted = {name: share * whole for name, share in shares.items()}
    indices |= _deal(free, seconds, wanted, rng, keeps_largest=len(free) == len(groups))
    taken = {index for name in shares for index in indices[name]}
    indices["train"] = [index for group in groups for index in group if index not in taken]

    notes, apart = [*_what_was_done(pooled, tried)], grouping.apart
    if given:
        apart = kept_apart([[rows[index] for index in indices[name]] for name in SETS[:3]])
        notes = [*_what_was_kept(given, apart)]
    if config.train_hours:
        kept, rest = _subset(indices["train"], seconds, config.train_hours, rng)
        indices |= {"train": kept, "unused": indices["unused"] + rest}
        if not rest:
            notes.append(f"The training set is within --train_hours={config.train_hours:g}.")
    elif not indices["unused"]:
        del indices["unused"]
    sets = {name: [rows[index] for index in sorted(each)] for name, each in indices.items()}
    return SplitReport(sets, shares, apart, notes, corpus)


def _deal(
    groups: list[list[int]],
    seconds: Sequence[float],
    wanted: Mapping[str, float],
    rng: random.Random,
    keeps_largest: bool,
) -> dict[str, list[int]]:
    """In random order, a group joins a set if that brings the set nearer to its `wanted` seconds.

    What is left is for training, and includes the largest group if `keeps_largest`.
    """
    sizes = [sum(seconds[index] for index in group) for group in groups]
    free = _shuffled(range(len(groups)), rng)
    if keeps_largest:
        free.remove(max(free, key=sizes.__getitem__))
    dealt: dict[str, list[int]] = {name: [] for name in wanted}
    for number, (name, lacking) in enumerate(wanted.items(), 1):
        spare = len(free) - (len(wanted) - number)
        for group in free:
            if sizes[group] < 2 * lacking and len(dealt[name]) < spare:
                dealt[name].append(group)
                lacking -= sizes[group]
        dealt[name] = dealt[name] or [min(free, key=sizes.__getitem__)]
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
