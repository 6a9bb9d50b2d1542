"""Grouping a transcript's words as a reader needs them: by speaker, by syllable and by phrase."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

from icu4py.breakers import LineBreaker

from deepspeech_tf.decoding.words import UNSPACED_SCRIPT, Word, text_of

_PARTING_PAUSE_SECONDS = 2.0


def by_speaker(words: Sequence[Word]) -> dict[str | None, list[Word]]:
    found: dict[str | None, list[Word]] = {}
    for word in words:
        found.setdefault(word.speaker, []).append(word)
    return found


def turns(words: Sequence[Word]) -> list[list[Word]]:
    """Each run of one speaker's words."""
    return [list(turn) for _, turn in itertools.groupby(words, lambda word: word.speaker)]


def with_speaker_tags(words: Sequence[Word]) -> list[Word]:
    """For plain text, each turn starts with a tag such as [speaker 1], which a corpus drops."""
    tagged: list[Word] = []
    for first, *rest in turns(words):
        if first.speaker:
            tag = f"[{first.speaker}] {first.word}"
            first = dataclasses.replace(first, word=tag, follows_space=True)
        tagged += first, *rest
    return tagged


def _unbreakable(words: Sequence[Word], fits: Callable[[Sequence[Word]], bool]) -> list[Word]:
    """In a script without spaces each letter is a `Word`. Here they join where no line may break.

    Letters that would make a unit which never `fits` stay apart.
    """
    found: list[Word] = []
    for run in _unspaced_runs(words):
        if len(run) == 1:
            found += run
            continue
        text = "".join(word.word for word in run)
        breaks = {0, *itertools.accumulate(map(len, LineBreaker(text, "und")))}
        starts = itertools.accumulate((len(word.word) for word in run[:-1]), initial=0)
        edges = [number for number, start in enumerate(starts) if start in breaks]
        for first, stop in itertools.pairwise([*edges, len(run)]):
            letters = run[first:stop]
            unit = _as_one(letters)
            found += [unit] if fits([unit]) else letters
    return found


def _unspaced_runs(words: Sequence[Word]) -> Iterator[list[Word]]:
    run = list(words[:1])
    for before, word in itertools.pairwise(words):
        is_unspaced = UNSPACED_SCRIPT.search(before.word[-1] + word.word[0])
        if (
            not is_unspaced
            or word.follows_space
            or word.start - before.end > _PARTING_PAUSE_SECONDS
        ):
            yield run
            run = []
        run.append(word)
    yield from filter(None, [run])


def _as_one(letters: Sequence[Word]) -> Word:
    return dataclasses.replace(
        letters[0],
        word=text_of(letters),
        end=letters[-1].end,
        confidence=min(letter.confidence for letter in letters),
        is_doubtful=any(letter.is_doubtful for letter in letters),
    )


def between_pauses(words: Sequence[Word], seconds: float) -> list[Sequence[Word]]:
    cuts = (n for n in range(1, len(words)) if words[n].start - words[n - 1].end >= seconds)
    return [words[a:b] for a, b in itertools.pairwise([0, *cuts, len(words)]) if words]


def phrases(
    words: Sequence[Word], breaking_pause: float, fits: Callable[[Sequence[Word]], bool]
) -> list[list[Word]]:
    """Runs of words that end at a pause of so many seconds, or sooner if they would not fit."""
    groups: list[list[Word]] = []
    for run in between_pauses(_unbreakable(words, fits), breaking_pause):
        groups.append([])
        for word in run:
            groups[-1].append(word)
            while len(group := groups[-1]) > 1 and not fits(group):
                # The widest gap in the second half is the likeliest end of a phrase.
                at = max(
                    range(len(group) // 2, len(group)),
                    key=lambda i: (round(group[i].start - group[i - 1].end, 3), i),
                )
                groups[-1:] = [group[:at], group[at:]]
    return groups
