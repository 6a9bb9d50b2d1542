"""Gathering words into the stretches that a cue or an annotation holds."""

from collections.abc import Callable, Sequence

from deepspeech_tf.decoding.transcript import Word


def phrases(
    words: Sequence[Word], breaking_pause: float, fits: Callable[[Sequence[Word]], bool]
) -> list[list[Word]]:
    """Runs of words that end at a pause of so many seconds, or sooner if they would not fit."""
    groups: list[list[Word]] = []
    for word in words:
        if not groups or word.start - groups[-1][-1].end >= breaking_pause:
            groups.append([])
        groups[-1].append(word)
        while len(group := groups[-1]) > 1 and not fits(group):
            # The widest gap in the second half is the likeliest end of a phrase.
            at = max(
                range(len(group) // 2, len(group)),
                key=lambda i: (round(group[i].start - group[i - 1].end, 3), i),
            )
            groups[-1:] = [group[:at], group[at:]]
    return groups
