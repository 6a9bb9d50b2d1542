"""Words with times, as a tier of utterances and a tier of words to correct in ELAN or Praat."""

import datetime
import itertools
import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.decoding.words import Word, join_words
from deepspeech_tf.inference.output.subtitles import phrases

# With its margins, an utterance stays well within what `train` takes by default.
LONGEST_SECONDS = 15.0
_BREAKING_PAUSE_SECONDS = 0.6
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class LinkedAudio(NamedTuple):
    """The recording, its length, and where the result is written if that is known."""

    audio: str
    seconds: float
    target: Path | None = None


class _Interval(NamedTuple):
    """Times are milliseconds."""

    start: int
    end: int
    text: str


def eaf(words: Sequence[Word], source: LinkedAudio | None = None) -> str:
    tiers, _ = _tiers(words, source)
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    }
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR=drafts.AUTHOR, DATE=now)
    root.attrib |= {"FORMAT": "3.0", "VERSION": "3.0"}
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if source:
        SubElement(header, "MEDIA_DESCRIPTOR", _link(source))
    order, numbers = SubElement(root, "TIME_ORDER"), itertools.count(1)
    slots: list[tuple[int, Element, str]] = []
    for name, intervals in tiers.items():
        parent = {"PARENT_REF": "utterances"} if name == "words" else {}
        tier = SubElement(root, "TIER", parent, TIER_ID=name, LINGUISTIC_TYPE_REF=name)
        for start, end, text in intervals:
            holder = SubElement(tier, "ANNOTATION")
            timed = SubElement(holder, "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{next(numbers)}")
            SubElement(timed, "ANNOTATION_VALUE").text = text
            slots += [(start, timed, "TIME_SLOT_REF1"), (end, timed, "TIME_SLOT_REF2")]
    for number, (time, timed, role) in enumerate(sorted(slots, key=lambda slot: slot[0]), 1):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(time))
        timed.set(role, f"ts{number}")
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(slots) // 2)
    SubElement(header, "PROPERTY", NAME=drafts.ELAN_PROPERTY).text = drafts.elan_record(tiers)
    for name, rule in (("utterances", {}), ("words", {"CONSTRAINTS": "Included_In"})):
        SubElement(root, "LINGUISTIC_TYPE", rule, LINGUISTIC_TYPE_ID=name, TIME_ALIGNABLE="true")
    SubElement(root, "CONSTRAINT", STEREOTYPE="Included_In", DESCRIPTION="Within the parent's time")
    ElementTree.indent(root, "    ")
    body = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def textgrid(words: Sequence[Word], source: LinkedAudio | None = None) -> str:
    """Praat's long format. It has no link: a TextGrid goes with the sound of the same name."""
    tiers, length = _tiers(words, source)

    def seconds(time: int) -> float:
        # Praat aligns a TextGrid only with a sound that ends at the very same time.
        is_end = source and time == length == int(source.seconds * 1000)
        return source.seconds if source and is_end else time / 1000

    span = ["xmin = 0", f"xmax = {seconds(length)}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, spoken) in enumerate(tiers.items(), 1):
        intervals = list(_with_gaps(spoken, length))
        fields = ['class = "IntervalTier"', f'name = "{name}"', *span]
        fields.append(f"intervals: size = {len(intervals)}")
        for place, (start, end, text) in enumerate(intervals, 1):
            quoted = text.replace('"', '""')
            values = f"xmin = {seconds(start)}", f"xmax = {seconds(end)}", f'text = "{quoted}"'
            fields += [f"intervals [{place}]:", *(f"    {value}" for value in values)]
        lines += [f"    item [{number}]:", *(f"        {field}" for field in fields)]
    return "".join(f"{line}\n" for line in lines)


def _tiers(
    words: Sequence[Word], source: LinkedAudio | None
) -> tuple[dict[str, list[_Interval]], int]:
    """Both programs need intervals that have a length and do not overlap. Also the whole length."""
    timed: list[_Interval] = []
    for word in words:
        start = max(round(word.start * 1000), timed[-1].end if timed else 0)
        text = _NOT_IN_XML.sub("\ufffd", word.word)
        timed.append(_Interval(start, max(round(word.end * 1000), start + 1), text))
    length = int(source.seconds * 1000) if source else timed[-1].end if timed else 0
    length = limit = max(length, len(timed), 1)
    for at in reversed(range(len(timed))):  # Rounding may have pushed words past the end.
        end = min(timed[at].end, limit)
        limit = min(timed[at].start, end - 1)
        timed[at] = _Interval(limit, end, timed[at].text)
    groups = phrases(
        words, _BREAKING_PAUSE_SECONDS, lambda g: g[-1].end - g[0].start <= LONGEST_SECONDS
    )
    edges = [0, *itertools.accumulate(map(len, groups))]
    cuts = [0, *((timed[at - 1].end + timed[at].start) // 2 for at in edges[1:-1]), length]
    utterances = [
        _Interval(
            max(timed[first].start - drafts.MARGIN_MILLISECONDS, cuts[number]),
            min(timed[stop - 1].end + drafts.MARGIN_MILLISECONDS, cuts[number + 1]),
            join_words(word.text for word in timed[first:stop]),
        )
        for number, (first, stop) in enumerate(itertools.pairwise(edges))
    ]
    return {"utterances": utterances, "words": timed}, length


def _with_gaps(intervals: Sequence[_Interval], length: int) -> Iterator[_Interval]:
    now = 0
    for interval in intervals:
        if now < interval.start:
            yield _Interval(now, interval.start, "")
        yield interval
        now = interval.end
    if now < length:
        yield _Interval(now, length, "")


def _link(source: LinkedAudio) -> dict[str, str]:
    """As ELAN writes it, with no quoting. Only its own type for WAV gets a waveform."""
    path = os.path.abspath(source.audio)
    is_wav = path.lower().endswith(".wav")
    kind = "audio/x-wav" if is_wav else mimetypes.guess_type(path)[0] or "unknown"
    link = {"MEDIA_URL": f"file://{path}", "MIME_TYPE": kind}
    if source.target:
        folder, name = os.path.split(path)
        relative = os.path.relpath(os.path.realpath(folder), os.path.realpath(source.target.parent))
        link["RELATIVE_MEDIA_URL"] = f"{'' if relative[0] == '.' else './'}{relative}/{name}"
    return link
