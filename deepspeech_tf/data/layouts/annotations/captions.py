"""From what captions show to what was said, and when. Each convention is told by the whole file."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.data.layouts.annotations.document import Segment

_SCROLLING_STEP_SECONDS = 0.05
_NAME_WORD = r"[^\s:：,;!?()\[\]<>-][^\s:：,;!?()\[\]]*+"
_LABEL = re.compile(
    rf"(?P<arrows>>>+)?[-– ]*+(?P<name>(?!\d){_NAME_WORD}(?: {_NAME_WORD}){{0,2}})"
    r"(?: [(\[][^()\[\]]{1,20}[)\]])?[:：](?![\d/]) ?"
)
_INNER_COLON = re.compile(r"[^\W\d]:")
_MARKS = re.compile(r"(?<!\S)>>+|[♩♪♫♬🎵🎶]")
# A question or a sentence in brackets was whispered.
_BRACKETS = re.compile(r"(?<!\w)\(([^().,!?]{1,50})\)(?!\w)|（([^（）。，！？]{1,50})）")
_NEARLY_ALL = 0.9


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
        # One that lies within another is an interjection, unless the recording's end cuts both.
        and (after.end > this.end or (after.end == this.end and after is segments[-1]))
        and (this.speaker == after.speaker or not (this.speaker and after.speaker))
        for this, after in itertools.pairwise(segments)
    ]
    if _is_usual(sum(lingers), len(segments)):
        for at in itertools.compress(itertools.count(), lingers):
            segments[at] = segments[at]._replace(end=segments[at + 1].start)
    return segments


def _spoken(cues: Sequence[Cue]) -> Iterator[Segment]:
    """Without speakers' names and marks. A sound in round brackets becomes a tag like [laughs]."""
    names = _speakers(cues)
    for cue in cues:
        texts, speakers = [], {}
        for number, text in enumerate(cue.texts):
            if (found := _LABEL.match(text)) and found["name"] in names:
                text, speakers[number] = text[found.end() :], found["name"]
            texts.append(text)
        if text := _BRACKETS.sub(_as_tag, _MARKS.sub(" ", " ".join(texts)).strip()):
            speaker = cue.speaker or (speakers[0] if [*speakers] == [0] else "")
            yield Segment(cue.line, cue.start, cue.end, text, speaker)


def _speakers(cues: Sequence[Cue]) -> set[str]:
    """Of what stands before a colon at the start of a line, the names. The rest is speech."""
    lines = [text for cue in cues for text in cue.texts]
    labels = [found for found in map(_LABEL.match, lines) if found]
    if not labels:
        return set()
    # Where colons also follow later words, they mark long vowels or part the words.
    if sum(len(_INNER_COLON.findall(text)) for text in lines) > 2 * len(labels):
        return set()
    counts = collections.Counter(found["name"] for found in labels)
    # A meeting's transcript names the speaker of every cue, in any script.
    named = sum(bool(_LABEL.match(cue.texts[0])) for cue in cues)
    are_all_named = named >= max(_NEARLY_ALL * len(cues), 3) and len(counts) < len(labels)
    has_small_letters = any(text != text.upper() for text in lines)
    speech = (text[found.end() :] if (found := _LABEL.match(text)) else text for text in lines)
    sentences = (re.sub(r"[(\[][^()\[\]]*+[)\]]?", " ", text) for text in speech)
    spoken = {word for text in sentences if not text.isupper() for word in re.findall(r"\w+", text)}
    # An interview names the speakers as they take turns.
    regulars = {name for name, count in counts.items() if count > 1 and name.istitle()}

    def is_name(found: re.Match[str]) -> bool:
        name, words = found["name"], found["name"].split()
        if any(word[0].islower() for word in words) or _INNER_COLON.search(
            found.string, found.end()
        ):
            return are_all_named and counts[name] > 1 and not name.islower()
        is_in_capitals = re.sub(r"\bMa?c", "", name).isupper() and len(name) > 2
        # Speech would not spell a name in capitals, as it does DNA.
        is_acronym = name in spoken and found.string[found.end() :][:1].islower()
        stands_out = counts[name] > 1 or (not is_acronym and (has_small_letters or len(words) == 1))
        takes_turns = name in regulars and len(regulars) > 1
        return (
            are_all_named or takes_turns or bool(found["arrows"]) or (is_in_capitals and stands_out)
        )

    return {found["name"] for found in labels if is_name(found)}


def _as_tag(found: re.Match[str]) -> str:
    """Several ordinary words in the middle of a sentence are an aside."""
    inside, before, after = (
        found[1] or found[2],
        found.string[: found.start()],
        found.string[found.end() :],
    )
    is_inner = any(map(str.isalpha, before)) and any(map(str.isalpha, after))
    return found[0] if is_inner and " " in inside and not inside.isupper() else f"[{inside}]"
