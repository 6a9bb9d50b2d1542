"""`search` beside a text search of the transcript, and how well the doubtful words find errors.

Every word of the transcripts that has six letters or more is searched for. A hit is right if its
clip holds the word, as often as it does.
"""

import collections
import json
from collections.abc import Iterable
from typing import Any

from harness import flag_parser, publish_report, read_clips, run_command
from rapidfuzz.distance import Levenshtein

from deepspeech_tf import Recognizer, Transcript
from deepspeech_tf.acoustic import Export
from deepspeech_tf.segmenting.search import KeywordSearchConfig

Place = tuple[str, str]
"""A word, and the clip."""


def misses_at(ranked: Iterable[Place], truth: collections.Counter[Place], false_hits: int) -> int:
    """How many of `truth` are not found before one false hit too many."""
    left = truth.copy()
    for place in ranked:
        if left[place]:
            left[place] -= 1
        elif (false_hits := false_hits - 1) < 0:
            break
    return left.total()


def doubt_figures(said: Iterable[str], heard: Iterable[Transcript]) -> dict[str, float]:
    counts: collections.Counter[tuple[bool, bool]] = collections.Counter()
    for text, transcript in zip(said, heard, strict=True):
        for edit in Levenshtein.opcodes(text.split(), [word.word for word in transcript.words]):
            words = transcript.words[edit.dest_start : edit.dest_end]
            counts.update((word.is_doubtful, edit.tag != "equal") for word in words)
    marked, wrong = (
        counts[True, True] + counts[True, False],
        counts[True, True] + counts[False, True],
    )
    return {
        "words_that_are_wrong": round(wrong / counts.total(), 3),
        "words_that_are_marked": round(marked / counts.total(), 3),
        "marked_that_are_wrong": round(counts[True, True] / marked, 3),
        "wrong_that_are_marked": round(counts[True, True] / wrong, 3),
    }


def main() -> None:
    flags = flag_parser(__doc__).parse_args()
    spec = Export(flags.export_dir).spec
    clips = read_clips(flags.files, spec.text)
    heard = list(Recognizer(flags.export_dir).transcribe_many(clip.audio for clip in clips))
    truth = collections.Counter(
        (word, clip.audio)
        for clip in clips
        for word in clip.text.split()
        if len(word) >= 6 and not spec.alphabet.unknown(word)
    )
    words = sorted({word for word, _ in truth})
    written = collections.Counter(
        (word.word, clip.audio)
        for clip, transcript in zip(clips, heard, strict=True)
        for word in transcript.words
        if word.word in words
    )
    given = (
        f"--export_dir={flags.export_dir}",
        f"--files={flags.files}",
        f"--words={','.join(words)}",
    )
    hits = [
        *map(json.loads, run_command("search", *given, "--min_score=0.001").stdout.splitlines())
    ]
    ranked, false = [(hit["word"], hit["audio"]) for hit in hits], written - truth
    by_default = collections.Counter(
        p for p, h in zip(ranked, hits, strict=True) if h["score"] >= KeywordSearchConfig.min_score
    )

    def of(word: str, places: collections.Counter[Place]) -> collections.Counter[Place]:
        return collections.Counter({place: n for place, n in places.items() if place[0] == word})

    report: dict[str, Any] = {
        "doubtful_words": doubt_figures((clip.text for clip in clips), heard),
        "words": len(words),
        "places": truth.total(),
        "text_search": {"misses": (truth - written).total(), "false_hits": false.total()},
        "misses_at_as_many_false_hits_for_each_word": sum(
            misses_at((p for p in ranked if p[0] == word), of(word, truth), of(word, false).total())
            for word in words
        ),
        "misses_at_as_many_false_hits_in_all": misses_at(ranked, truth, false.total()),
        "by_default": {
            "misses": (truth - by_default).total(),
            "false_hits": (by_default - truth).total(),
        },
    }
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    main()
