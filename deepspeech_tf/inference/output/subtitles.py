"""Words with times, as SubRip or WebVTT cues that can be read at a glance."""

import functools
import html
import itertools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from deepspeech_tf.decoding.words import Word, text_of
from deepspeech_tf.inference.output.phrases import phrases, turns, with_speaker_tags
from deepspeech_tf.inference.settings import DEFAULT_LINE_WIDTH

LONGEST_SECONDS = 7.0
_BREAKING_PAUSE_SECONDS = 0.8
_SHORTEST_SECONDS = 1.0
_COLUMNS_READ_PER_SECOND = 17

# SubRip has no escapes, so what a player would take for a tag becomes its full-width twin.
_SRT_MARKUP = str.maketrans("<>{}", "＜＞｛｝")


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    words: tuple[Word, ...]

    @property
    def text(self) -> str:
        return text_of(self.words)

    @property
    def speaker(self) -> str | None:
        return self.words[0].speaker


def cues(words: Sequence[Word], width: int = DEFAULT_LINE_WIDTH) -> list[Cue]:
    """Cues of up to two lines and one speaker, shown long enough to read unless the next is due."""
    fits = functools.partial(_fits, width=width)
    groups = [
        group for turn in turns(words) for group in phrases(turn, _BREAKING_PAUSE_SECONDS, fits)
    ]
    groups.sort(key=lambda group: group[0].start)
    found = []
    for group, following in itertools.zip_longest(groups, groups[1:]):
        start = group[0].start
        read_by = start + max(_SHORTEST_SECONDS, _columns(group) / _COLUMNS_READ_PER_SECOND)
        end = max(group[-1].end, read_by)
        if following:
            end = min(end, following[0].start)
            if following[0].speaker != group[0].speaker:  # Two may speak at once.
                end = max(end, group[-1].end)
        found.append(Cue(start, end, tuple(group)))
    return found


def srt(words: Sequence[Word], width: int = DEFAULT_LINE_WIDTH) -> str:
    return "".join(
        f"{number}\n{_times(cue, ',')}\n{_lines(cue.words, width).translate(_SRT_MARKUP)}\n\n"
        for number, cue in enumerate(cues(with_speaker_tags(words), width), 1)
    )


def vtt(words: Sequence[Word], width: int = DEFAULT_LINE_WIDTH) -> str:
    def shown(cue: Cue) -> str:
        voice = f"<v {html.escape(cue.speaker)}>" if cue.speaker else ""
        return voice + html.escape(_lines(cue.words, width), quote=False)

    return "WEBVTT\n\n" + "".join(
        f"{_times(cue, '.')}\n{shown(cue)}\n\n" for cue in cues(words, width)
    )


def _fits(words: Sequence[Word], width: int) -> bool:
    is_brief = words[-1].end - words[0].start <= LONGEST_SECONDS
    return is_brief and max(map(_columns, _broken(words, width))) <= width


def _broken(words: Sequence[Word], width: int) -> list[Sequence[Word]]:
    """One line if that fits, or else the two that are most alike in width."""
    total = _columns(words)
    if total <= width or len(words) == 1:
        return [words]
    widths = list(itertools.accumulate(_columns([word]) for word in words))
    per_gap = (total - widths[-1]) / (len(words) - 1)
    at = min(
        range(1, len(words)), key=lambda i: abs(widths[i - 1] + per_gap * (i - 0.5) - total / 2)
    )
    return [words[:at], words[at:]]


def _lines(words: Sequence[Word], width: int) -> str:
    return "\n".join(" ".join(text_of(line).split()) for line in _broken(words, width))


def _columns(words: Sequence[Word]) -> int:
    text = text_of(words)
    if text.isascii():
        return len(text)
    visible = [symbol for symbol in text if unicodedata.category(symbol) not in ("Mn", "Cf")]
    return sum(2 if unicodedata.east_asian_width(symbol) in "WF" else 1 for symbol in visible)


def _times(cue: Cue, decimal_mark: str) -> str:
    def clock(seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        hours, minutes = divmod(whole // 60, 60)
        return f"{hours:02}:{minutes:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
