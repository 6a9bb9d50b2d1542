"""Dealing whole groups of rows out to the sets, and writing their manifests."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from deepspeech_tf.config.split import SplitConfig
from deepspeech_tf.data.screening import screen_for_scoring
from deepspeech_tf.data.splitting.grouping import Grouping, groupings
from deepspeech_tf.data.splitting.report import REPORT_FILE, SplitReport
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import require_safe_outputs, write_json, write_json_lines

_SETS = ("train", "dev", "test", "unused")


def split(config: SplitConfig) -> SplitReport:
    """Transcripts stay as they are written, so that any text flags can be given later."""
    folder = Path(config.output_dir)
    paths = {name: folder / f"{name}.jsonl" for name in _SETS}
    for path in (*paths.values(), folder / REPORT_FILE):
        require_safe_outputs({"output_dir": path, "files": config.files}, ["output_dir"], ["files"])
    fingerprints: list[bytes] = []
    corpus = screen_for_scoring(
        config.files, config, None, observe=lambda *row: fingerprints.append(row[2].fingerprint)
    )
    rows = corpus.utterances
    shares = {"test": config.test_share, "dev": config.dev_share}
    shares = {name: share for name, share in shares.items() if share}

    tried = []
    for grouping in groupings(rows, fingerprints):
        tried.append(grouping)
        if len(grouping.groups) > len(shares):
            break
    else:
        first = f" The first that is rejected: {corpus.rejected[0]}" if corpus.rejected else ""
        raise UserError(
            f"--files has too few different clips for {len(shares) + 1} sets: {len(rows):,} of its "
            f"{corpus.rows_read:,} rows can be read.{first}"
        )
    rng, seconds = random.Random(config.random_seed), [row.duration or 0.0 for row in rows]
    indices = _deal(grouping.groups, seconds, shares, rng)
    if config.train_hours:
        indices["train"], indices["unused"] = _subset(
            indices["train"], seconds, config.train_hours, rng
        )

    sets = {name: [rows[index] for index in sorted(each)] for name, each in indices.items()}
    notes = [*_what_was_done(rows, tried)]
    if config.train_hours and not sets["unused"]:
        notes.append(f"The training set is within --train_hours={config.train_hours:g} as it is.")
    report = SplitReport(sets, shares, grouping.apart, notes, corpus.rejected)
    for name, kept in sets.items():
        write_json_lines(paths[name], (row.to_json() for row in kept))
    if "unused" not in sets and paths["unused"].is_file():
        write_json_lines(paths["unused"], [])  # An earlier split's rows would now be in two sets.
    write_json(folder / REPORT_FILE, report.to_json())
    return report


def _deal(
    groups: list[list[int]],
    seconds: Sequence[float],
    shares: Mapping[str, float],
    rng: random.Random,
) -> dict[str, list[int]]:
    """In random order, a group joins a set if that brings the set nearer to its share."""
    sizes = [sum(seconds[index] for index in group) for group in groups]
    free = _shuffled(range(len(groups)), rng)
    dealt = {"train": [max(free, key=sizes.__getitem__)], "dev": [], "test": []}
    free.remove(dealt["train"][0])
    for number, (name, share) in enumerate(shares.items(), 1):
        lacking, spare = share * sum(sizes), len(free) - (len(shares) - number)
        for group in free:
            if sizes[group] < 2 * lacking and len(dealt[name]) < spare:
                dealt[name].append(group)
                lacking -= sizes[group]
        dealt[name] = dealt[name] or [min(free, key=sizes.__getitem__)]
        taken = set(dealt[name])
        free = [group for group in free if group not in taken]
    dealt["train"] += free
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
