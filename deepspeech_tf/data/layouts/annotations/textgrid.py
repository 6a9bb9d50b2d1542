"""Praat's TextGrid. Its long and short forms are the same values, with and without comments."""

import functools
import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

from deepspeech_tf.data.layouts.annotations.document import Document, Segment, Tier
from deepspeech_tf.data.layouts.annotations.trigraphs import as_shown
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, read_pieces

# A value is quoted text or a number that stands alone. All else is a comment.
_TOKEN = re.compile(
    r'"(?P<text>[^"]*+(?:""[^"]*+)*+)"|!.*|\[[^][\n]*+\]'
    r"|(?P<number>[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,2})?)s?(?![^\s!])"
    r"|[^\s=]++"
)
_SURE_PAUSES = {"sp", "<sil>", "<p:>", "!sil"}


class Header(NamedTuple):
    """A TextGrid's span, its number of tiers, and where in its text that number stands."""

    start: float
    end: float
    tiers: int
    tiers_at: slice


def read_header(file: str, content: str) -> Header:
    return _header(_Values(file, content))


def _header(values: "_Values") -> Header:
    if not values.text().startswith("ooTextFile") or values.text() != "TextGrid":
        raise values.error("is not a TextGrid in Praat's long or short text format")
    start, end = values.number(), values.number()
    tiers = 0 if values.has_ended else values.count()
    return Header(start, end, tiers, values.last_at)


def read_textgrid(file: str, encoding: str | None) -> Document:
    values = _Values(file, "".join(read_pieces(file, encoding, MAX_LINE_LENGTH)))
    header = _header(values)
    found = [_tier(values) for _ in range(header.tiers)]
    if not values.has_ended:
        raise values.error("holds more than its sizes say")
    has_marks = any(marked for _, marked in found)
    tiers = [tier for tier, _ in found]
    return Document(tiers, start=header.start, seconds=header.end, has_other_work=has_marks)


def _tier(values: "_Values") -> tuple[Tier, bool]:
    """The tier, and whether it has a point or a boundary between two empty intervals."""
    kind, name = values.text(), values.text()
    if kind not in ("IntervalTier", "TextTier"):
        raise values.error("has no tier where one should start")
    values.number(), values.number()
    segments, has_marks, gaps = [], False, list[int]()
    text: str | None = None
    for at in range(count := values.count()):
        start = values.number()
        end = values.number() if kind == "IntervalTier" else None
        before, text = text, values.text().strip()
        has_marks = has_marks or end is None or before == text == ""
        gaps += [] if text else [at]
        if text and end is not None:
            segments.append(Segment(values.line, start, end, as_shown(text)))
    spoken = _without_pauses(segments, gaps, count)
    tier = Tier(as_shown(name), spoken, has_points=kind == "TextTier")
    return tier, has_marks or len(spoken) < len(segments)


def _without_pauses(segments: list[Segment], gaps: list[int], intervals: int) -> list[Segment]:
    """An aligner labels every pause. Where pauses are left empty, sil is a word, as in Turkish."""
    labels = [segment.text.lower() for segment in segments]
    pauses = _SURE_PAUSES & {*labels}
    is_only_padded = all(at in (0, intervals - 1) for at in gaps) and labels.count("sil") > 1
    if "sil" in labels and (pauses or not gaps or is_only_padded):
        pauses.add("sil")
    if pauses:
        _say_once("In TextGrids, intervals labelled %s are pauses.", " or ".join(sorted(pauses)))
    return [each for each, label in zip(segments, labels, strict=True) if label not in pauses]


_say_once = functools.cache(logging.getLogger(__name__).info)


class _Values:
    def __init__(self, file: str, content: str) -> None:
        self._file, self._content = file, content
        self._tokens: Iterator[re.Match[str]] = (t for t in _TOKEN.finditer(content) if t.lastgroup)
        self._next = next(self._tokens, None)
        self.line, self.last_at = 1, slice(0, 0)

    @property
    def has_ended(self) -> bool:
        return self._next is None

    def text(self) -> str:
        return self._take("text").replace('""', '"')

    def number(self) -> float:
        return float(self._take("number"))

    def count(self) -> int:
        # A size that is too large meets the end of the file.
        return int(min(max(self.number(), 0), len(self._content)))

    def error(self, what: str) -> UserError:
        return UserError(
            f"{self._file}:{self.line} {what}: correct it, or save it from Praat as a text file."
        )

    def _take(self, kind: str) -> str:
        token, self._next = self._next, next(self._tokens, None)
        if token is None:
            raise self.error("is cut short")
        self.line += self._content.count("\n", self.last_at.start, token.start())
        self.last_at = slice(*token.span())
        if token.lastgroup != kind:
            raise self.error(f"lacks a {kind} here, or has a wrong size or quotation mark above")
        return token[kind]
