"""From what captions show to what was said, and when. Each convention is told by the whole file."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.data.layouts.annotations.document import Segment

_SCROLLING_STEP_SECONDS = 0.05
_LABEL = re.compile(r"(?P<arrows>>>+)?[-– ]*+(?P<name>\w[\w.'’-]*+(?: [\w.'’#-]++){0,2}):(?: |$)")
_MARKS = re.compile(r"(?<!\S)>>+|[♩♪♫♬🎵🎶]")
_SOUND = re.compile(r"(?<!\w)\(([^()]{1,50})\)(?!\w)|（([^（）]{1,50})）")


class Cue(NamedTuple):
    line: int
    start: float
    end: float
    texts: list[str]
    speaker: str


def speech_of(cues: Sequence[Cue], has_word_times: bool) -> list[Segment]:
    if has_word_times or _scrolls(cues):
        cues = [*cues[:1], *itertools.starmap(_without_repeat, itertools.pairwise(cues))]
    return _without_lingering([*_spoken([cue for cue in cues if cue.texts])])


def _is_usual(count: int, total: int) -> bool:
    return count >= 2 and 2 * count >= total


def _repeats(before: Cue, cue: Cue) -> bool:
    return bool(cue.texts) and cue.texts[:1] == before.texts[-1:]


def _scrolls(cues: Sequence[Cue]) -> bool:
    """YouTube's start with the last line of the cue before, which a brief cue holds alone."""
    steps = sum(
        _repeats(before, cue)
        and (len(cue.texts) > 1 or cue.end - cue.start < _SCROLLING_STEP_SECONDS)
        for before, cue in itertools.pairwise(cues)
    )
    return _is_usual(steps, len(cues))


def _without_repeat(before: Cue, cue: Cue) -> Cue:
    return cue._replace(texts=cue.texts[1:]) if _repeats(before, cue) else cue


def _without_lingering(segments: list[Segment]) -> list[Segment]:
    """Where a line usually stays up while the next is spoken, its speech ends as that starts."""
    lingers = [
        this.start < after.start < this.end - _SCROLLING_STEP_SECONDS
        and (this.speaker == after.speaker or not (this.speaker and after.speaker))
        for this, after in itertools.pairwise(segments)
    ]
    if _is_usual(sum(lingers), len(segments)):
        for at in itertools.compress(itertools.count(), lingers):
            segments[at] = segments[at]._replace(end=segments[at + 1].start)
    return segments


def _spoken(cues: Sequence[Cue]) -> Iterator[Segment]:
    """Without speakers' names and marks. A sound in round brackets becomes a tag like [laughs]."""
    names = [found["name"] for cue in cues if (found := _LABEL.match(cue.texts[0]))]
    # A meeting's transcript names the speaker of every cue, in ordinary letters.
    are_all_named = _is_usual(len(names), len(cues)) and len({*names}) < len(names)
    has_small_letters = any(text != text.upper() for cue in cues for text in cue.texts)
    for cue in cues:
        texts, speakers = [], {}
        for number, text in enumerate(cue.texts):
            found = _LABEL.match(text)
            name = found["name"] if found else ""
            is_name = (name.isupper() and has_small_letters) or (are_all_named and not number)
            if found and (is_name or found["arrows"]) and not name.islower():
                text, speakers[number] = text[found.end() :], name
            texts.append(text)
        text = _MARKS.sub(" ", " ".join(texts)).strip()
        text = _SOUND.sub(lambda sound: f"[{sound[1] or sound[2]}]", text)
        if text:
            speaker = cue.speaker or (speakers[0] if [*speakers] == [0] else "")
            yield Segment(cue.line, cue.start, cue.end, text, speaker)
