"""SubRip and WebVTT cues, without their styling."""

import html
import itertools
import re
from collections.abc import Iterator

from deepspeech_tf.data.layouts.annotations.captions import Cue, speech_of
from deepspeech_tf.data.layouts.annotations.document import BadSegment, Document, Segment, Tier
from deepspeech_tf.data.layouts.row_parsing import RowFault
from deepspeech_tf.data.layouts.times import parse_time
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, read_lines, read_pieces

_MAX_CUE_LINES = 10_000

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
    first = next((line for _, line in read_lines(file, encoding) if line.strip()), "")
    is_vtt = first.lstrip().startswith("WEBVTT") or file.lower().endswith(".vtt")
    has_word_times = any(map(_WORD_TIME.search, read_pieces(file, encoding, MAX_LINE_LENGTH)))
    cues: list[Cue] = []
    faults: list[BadSegment] = []
    for number, times, marked in _cues(file, encoding, is_vtt) if first else ():
        texts = [text for line in marked if (text := _plain(line, is_vtt))]
        voices = {html.unescape(v).strip() for line in marked for v in _VOICE.findall(line)}
        try:
            start, end = map(_seconds, times, ("start", "end"))
            cues.append(Cue(number, start, end, texts, voices.pop() if len(voices) == 1 else ""))
        except RowFault as fault:
            faults.append(BadSegment.caught(number, fault))
    if first and not (cues or faults or is_vtt):
        raise UserError(f"{file} has no cue with times such as 00:00:01,500 --> 00:00:03,000.")
    segments: list[Segment | BadSegment] = [*speech_of(cues, has_word_times), *faults]
    return Document([Tier("", sorted(segments, key=lambda segment: segment.line))])


def _cues(
    file: str, encoding: str | None, is_vtt: bool
) -> Iterator[tuple[int, list[str], list[str]]]:
    """The line number, times and lines of each cue. Blank lines may be missing or too many."""
    even_lines = itertools.islice(read_lines(file, encoding), 1, None, 2)
    step = 1 if any(line for _, line in even_lines) else 2  # Each line ending may be doubled.
    start, is_numbered = 0, False
    times: list[str] = []
    body: list[str] = []
    for number, line in itertools.islice(read_lines(file, encoding), 0, None, step):
        if timing := _timing(line):
            has_name = len(body) > 1 and not body[-2].strip() and is_vtt
            if has_name or (is_numbered and body and body[-1].strip().isdigit()):
                body.pop()
            if start:
                yield start, times, _without_notes(body, is_vtt)
            start, times, body = number, [time for time in timing.groups() if time is not None], []
        elif not start:
            is_numbered = is_numbered or line.strip().isdigit()
        elif line.strip() or not body or body[-1].strip():
            body.append(line)
            if len(body) > _MAX_CUE_LINES:
                raise UserError(
                    f"{file}:{start} has a cue of over {_MAX_CUE_LINES:,} lines: split it."
                )
        elif not line:  # One blank line stands for a run of them.
            body[-1] = ""
    if start:
        yield start, times, _without_notes(body, is_vtt)


def _without_notes(body: list[str], is_vtt: bool) -> list[str]:
    blocks = "\n".join(["", *body]).split("\n\n")
    blocks[1:] = [block for block in blocks[1:] if not (is_vtt and _NO_CUE.match(block))]
    return "\n".join(blocks).split("\n")


def _timing(line: str) -> re.Match[str] | None:
    return _TIMING.match(line[:200]) if ">" in line else None


def _seconds(time: str, what: str) -> float:
    # Some programs put a colon before the milliseconds too.
    return parse_time(re.sub(r"^(\d+:\d+:\d+):(\d{3})$", r"\1.\2", time), what)


def _plain(line: str, is_vtt: bool) -> str:
    text = (_VTT_MARKUP if is_vtt else _SRT_MARKUP).sub("", _LINE_BREAK.sub(" ", line))
    # Only whole references: to html.unescape, "this&not that" holds one.
    # Downloads are often escaped twice.
    text = re.sub(r"&(?:amp;)*(#?\w{1,10};)", lambda found: html.unescape(f"&{found[1]}"), text)
    return text.replace("&nbsp", " ").strip()
