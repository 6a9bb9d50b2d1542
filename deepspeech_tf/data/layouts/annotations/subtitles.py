"""SubRip and WebVTT cues, without their styling."""

import html
import re
from collections.abc import Iterator

from deepspeech_tf.data.layouts.annotations.document import BadSegment, Document, Segment, Tier
from deepspeech_tf.data.layouts.row_parsing import RowFault
from deepspeech_tf.data.layouts.times import parse_time
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_lines

# Loose, so that a cue with a damaged time is rejected, and not read as the text of the one before.
_TIMING = re.compile(
    r"\s*(\S*?[0-9]:[0-9][^\s>-]*+)\s*+[-–—]++ ?>\s*(\S*)|\s*([0-9]\S*+) --> (\S*)"
)
_NO_CUE = re.compile(r"(NOTE|STYLE|REGION|WEBVTT)\b")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?\s++([^<>]*+)>")
_LINE_BREAK = re.compile(r"<br ?/?>|\\[Nh]")
# SubRip has no escapes, so only the tags that players know are markup. A ruby repeats its word.
_SRT_MARKUP = re.compile(r"</?(?:[biusv]|font)\b[^<>]*+>|\{(?:\\[^{}]*+|/?[biu])\}", re.IGNORECASE)
_VTT_MARKUP = re.compile(r"<rt\b[^<>]*+>[^<]*+|</?(?:[biucv]|rt|ruby|lang|font|[0-9]+)\b[^<>]*+>")
_WORD_TIME = re.compile(r"<[0-9:.]++><c")


def read_subtitles(file: str, encoding: str | None) -> Document:
    lines = list(read_lines(file, encoding))
    if not any(line for _, line in lines[1::2]):  # Each line ending was doubled.
        lines = lines[::2]
    is_vtt = next((line for _, line in lines if line.strip()), "").lstrip().startswith("WEBVTT")
    is_vtt = is_vtt or file.lower().endswith(".vtt")
    # YouTube's own captions scroll: each cue starts with the last line of the one before.
    scrolls = any(_WORD_TIME.search(line) for _, line in lines)
    segments: list[Segment | BadSegment] = []
    cues, shown = list(_cues(lines, is_vtt)), ""
    if not (cues or is_vtt) and any(line.strip() for _, line in lines):
        raise UserError(f"{file} has no cue with times such as 00:00:01,500 --> 00:00:03,000.")
    for number, times, marked in cues:
        texts = [text for line in marked if (text := _plain(line, is_vtt))]
        new = texts[1:] if scrolls and texts[:1] == [shown] else texts
        shown = texts[-1] if texts else ""
        voices = {html.unescape(v).strip() for line in marked for v in _VOICE.findall(line)}
        try:
            start, end = map(_seconds, times, ("start", "end"))
        except RowFault as fault:
            segments.append(BadSegment(number, fault))
            continue
        if new:
            speaker = voices.pop() if len(voices) == 1 else ""
            segments.append(Segment(number, start, end, " ".join(new), speaker))
    return Document([Tier("", segments)])


def _cues(lines: list[tuple[int, str]], is_vtt: bool) -> Iterator[tuple[int, list[str], list[str]]]:
    """The line number, times and lines of each cue. Blank lines may be missing or too many."""
    timings = [(at, found) for at, (_, line) in enumerate(lines) if (found := _timing(line))]
    is_numbered = bool(timings) and any(
        line.strip().isdigit() for _, line in lines[: timings[0][0]]
    )
    stops = [at for at, _ in timings[1:]]
    for (at, timing), stop in zip(timings, [*stops, len(lines)], strict=False):
        body = [line for _, line in lines[at + 1 : stop]]
        if body and stop < len(lines):
            has_name = len(body) > 1 and not body[-2].strip() and is_vtt
            if has_name or (is_numbered and body[-1].strip().isdigit()):
                body.pop()
        blocks = "\n".join(body).split("\n\n")
        blocks[1:] = [b for b in blocks[1:] if not (is_vtt and _NO_CUE.match(b.lstrip("\n")))]
        times = [time for time in timing.groups() if time is not None]
        yield lines[at][0], times, "\n".join(blocks).split("\n")


def _timing(line: str) -> re.Match[str] | None:
    return _TIMING.match(line[:200]) if ">" in line else None


def _seconds(time: str, what: str) -> float:
    # Some programs put a colon before the milliseconds too.
    return parse_time(re.sub(r"^(\d+:\d+:\d+):(\d{3})$", r"\1.\2", time), what)


def _plain(line: str, is_vtt: bool) -> str:
    text = (_VTT_MARKUP if is_vtt else _SRT_MARKUP).sub("", _LINE_BREAK.sub(" ", line))
    # Only whole references: to html.unescape, "this&not that" holds one.
    return re.sub(r"&#?\w{1,10};", lambda found: html.unescape(found[0]), text).strip()
