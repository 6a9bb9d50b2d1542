"""ELAN's .eaf files. Only what lies in the file is read: no DTD, entity or schema."""

import re
import urllib.parse
import xml.sax
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from defusedxml import DefusedXmlException
from defusedxml.expatreader import create_parser

from deepspeech_tf.data.layouts.annotations.document import (
    BadSegment,
    Document,
    Link,
    Segment,
    Tier,
)
from deepspeech_tf.data.layouts.row_parsing import RowFault
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, read_pieces

MAX_TIER_DEPTH = 100

_UNALIGNED = RowFault("the annotation has no time", "align it with the audio in ELAN", "bad_span")
# What a person may add to a file in ELAN, beside annotations.
_ADDED_ELEMENTS = {"CONTROLLED_VOCABULARY", "LINKED_FILE_DESCRIPTOR", "LEXICON_REF", "REF_LINK_SET"}
_ADDED_ATTRIBUTES = (
    "PARTICIPANT",
    "ANNOTATOR",
    "LANG_REF",
    "EXT_REF",
    "TIME_ORIGIN",
    "LICENSE_URL",
)


@dataclass(slots=True)
class _Annotation:
    line: int
    id: str
    slots: tuple[str, str]
    parent: str | None
    previous: str
    pieces: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Run:
    """The texts between two time slots."""

    line: int
    first: str
    last: str
    texts: list[str]


def read_elan(file: str, encoding: str | None) -> Document:
    content = _Content(file)
    content.read(encoding)
    by_name = {tier.get("TIER_ID"): tier for tier, _ in content.tiers}
    tiers = []
    for attributes, annotations in content.tiers:
        owner = attributes
        for _ in range(MAX_TIER_DEPTH):
            if owner.get("PARTICIPANT", "").strip() or "PARENT_REF" not in owner:
                break
            owner = by_name.get(owner["PARENT_REF"], {})
        segments = list(_segments(annotations, content))
        tiers.append(Tier(attributes.get("TIER_ID", ""), segments, owner.get("PARTICIPANT", "")))
    # A video's sound is the poorer copy.
    media = sorted(content.media, key=lambda m: not m.get("MIME_TYPE", "").startswith("audio"))
    has_empty = len(content.annotations) > sum(len(tier.segments) for tier in tiers)
    return Document(
        tiers,
        [_link(descriptor) for descriptor in media],
        {name: "".join(pieces) for name, pieces in content.properties.items()},
        has_other_work=content.has_additions or has_empty or len(media) > 1,
    )


def _segments(
    annotations: list[_Annotation], content: "_Content"
) -> Iterator[Segment | BadSegment]:
    """Words that share a parent's time, or have no boundary of their own, make one segment."""
    runs: list[_Run] = []
    of_timed: dict[int, _Run] = {}
    for annotation in _in_order(annotations, content.times):
        timed = annotation
        for _ in range(MAX_TIER_DEPTH):
            if timed.parent not in content.annotations:
                break
            timed = content.annotations[timed.parent]
        first, last = timed.slots
        if id(timed) not in of_timed:
            if not (runs and first and runs[-1].last == first and first not in content.times):
                runs.append(_Run(annotation.line, first, last, []))
            runs[-1].last = last
            of_timed[id(timed)] = runs[-1]
        of_timed[id(timed)].texts.append("".join(annotation.pieces).strip())
    for run in runs:
        if not (text := " ".join(filter(None, run.texts))):
            continue
        if run.first in content.times and run.last in content.times:
            yield Segment(run.line, content.times[run.first], content.times[run.last], text)
        else:
            yield BadSegment(run.line, _UNALIGNED)


def _in_order(annotations: list[_Annotation], times: dict[str, float]) -> list[_Annotation]:
    """Each annotation after the one that it follows on from, wherever the file lists it."""
    ending_at = {a.slots[1]: a.id for a in annotations if a.slots[1] and a.slots[1] not in times}
    following = {a.previous or ending_at.get(a.slots[0]): a for a in annotations}
    following.pop(None, None)
    followers = set(map(id, following.values()))
    ordered: dict[int, _Annotation] = {}
    for first in sorted(annotations, key=lambda a: id(a) in followers):
        annotation: _Annotation | None = first
        while annotation and id(annotation) not in ordered:
            ordered[id(annotation)] = annotation
            annotation = following.get(annotation.id)
    return list(ordered.values())


def _link(descriptor: dict[str, str]) -> Link:
    urls = filter(None, map(descriptor.get, ("RELATIVE_MEDIA_URL", "MEDIA_URL")))
    # No slash belongs before a relative path, or before a drive such as C:.
    scheme = r"^file:(//[^/]*(?=/))?(/(?=\.\.?/|[A-Za-z]:/))?"
    paths = [re.sub(scheme, "", url.replace("\\", "/")) for url in urls]
    # ELAN writes paths as they are, and other programs quote them.
    spellings = [spelling for path in paths for spelling in (path, urllib.parse.unquote(path))]
    return Link(list(dict.fromkeys(spellings)), _seconds(descriptor.get("TIME_ORIGIN", "")) or 0.0)


def _seconds(milliseconds: str) -> float | None:
    is_number = re.fullmatch(r"\s*-?[0-9]{1,12}(\.[0-9]*)?\s*", milliseconds)
    return float(milliseconds) / 1000 if is_number else None


class _Content(xml.sax.ContentHandler):
    """The parts of a file that matter, gathered with their line numbers as it is parsed."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self._file, self._parser = file, create_parser(forbid_dtd=True)
        self._elements = 0
        self._pieces: list[str] | None = None
        self.has_additions = False
        self.properties: dict[str, list[str]] = {}
        self.media: list[dict[str, str]] = []
        self.times: dict[str, float] = {}
        self.tiers: list[tuple[dict[str, str], list[_Annotation]]] = []
        self.annotations: dict[str, _Annotation] = {}

    def read(self, encoding: str | None) -> None:
        self._parser.setContentHandler(self)
        try:
            for piece in read_pieces(self._file, encoding, MAX_LINE_LENGTH):
                before = self._elements
                self._parser.feed(piece if before else piece.lstrip())
                if before == self._elements and len(piece) == MAX_LINE_LENGTH:
                    raise self._error(f"has an element of over {MAX_LINE_LENGTH:,} characters")
            self._parser.close()
        except xml.sax.SAXParseException as error:
            raise self._error(f"is not well-formed XML ({error.getMessage()})") from None
        except DefusedXmlException:
            raise self._error("has a DTD or entities, which are never expanded") from None

    def startElement(self, name: str, attrs: Any) -> None:
        if not self._elements and name != "ANNOTATION_DOCUMENT":
            raise self._error("is not an ELAN file")
        self._elements += 1
        if name in _ADDED_ELEMENTS or any(map(attrs.get, _ADDED_ATTRIBUTES)):
            self.has_additions = True
        if name == "TIME_SLOT":
            if (seconds := _seconds(attrs.get("TIME_VALUE", ""))) is not None:
                self.times[attrs.get("TIME_SLOT_ID")] = seconds
        elif name in ("ALIGNABLE_ANNOTATION", "REF_ANNOTATION") and self.tiers:
            annotation = _Annotation(
                self._parser.getLineNumber(),
                attrs.get("ANNOTATION_ID", ""),
                (attrs.get("TIME_SLOT_REF1", ""), attrs.get("TIME_SLOT_REF2", "")),
                attrs.get("ANNOTATION_REF"),
                attrs.get("PREVIOUS_ANNOTATION", ""),
            )
            self.annotations[annotation.id], self._pieces = annotation, annotation.pieces
            self.tiers[-1][1].append(annotation)
        elif name == "ANNOTATION_DOCUMENT":
            self.properties["AUTHOR"] = [attrs.get("AUTHOR", "")]
        elif name == "PROPERTY":
            self._pieces = self.properties[attrs.get("NAME", "")] = []
        elif name == "TIER":
            self.tiers.append((dict(attrs), []))
        elif name == "MEDIA_DESCRIPTOR":
            self.media.append(dict(attrs))
        elif name == "HEADER" and attrs.get("TIME_UNITS", "milliseconds") != "milliseconds":
            raise self._error("counts its times in video frames, not milliseconds")

    def endElement(self, name: str) -> None:
        if name.endswith(("ANNOTATION", "PROPERTY")):
            self._pieces = None

    def characters(self, content: str) -> None:
        # Each line ending comes as a piece of its own, and blank lines must cost no memory.
        if self._pieces is not None and not (content == "\n" and self._pieces[-1:] == ["\n"]):
            self._pieces.append(content)

    def _error(self, what: str) -> UserError:
        line = self._parser.getLineNumber()
        return UserError(f"{self._file}:{line} {what}: save it again from ELAN, or remove it.")
