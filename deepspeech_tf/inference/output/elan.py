"""A draft as an ELAN file, or as more tiers in the copy of one."""

import contextlib
import datetime
import heapq
import itertools
import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from defusedxml.ElementTree import XMLParser

from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.data.layouts.annotations.draft_tiers import (
    AUTHOR,
    KINDS,
    UTTERANCES,
)
from deepspeech_tf.decoding.words import Word
from deepspeech_tf.inference.output.tiers import (
    NOT_IN_XML,
    LinkedAudio,
    Original,
    Tiers,
    tiers_of,
)
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, read_pieces

# The schema fixes the order of a document's parts.
_PARTS = ["LICENSE", "HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "LOCALE", "LANGUAGE"]
_PARTS += ["CONSTRAINT"]


def eaf(words: Sequence[Word], source: LinkedAudio | None = None) -> str:
    tiers, _ = tiers_of(words, source)
    original = source.original if source else None
    root = _parsed(original) if original else _blank()
    header = _only(root, "HEADER")
    if source:
        _link(header, source)
    _set_property(header, "lastUsedAnnotationId", str(_add_tiers(root, tiers)))
    record = (original.record if original else {}) | drafts.record_of(tiers)
    _set_property(header, drafts.ELAN_PROPERTY, drafts.serialised(record))
    ElementTree.indent(root, "    ")
    body = NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _blank() -> Element:
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    }
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR=AUTHOR, DATE=now)
    root.attrib |= {"FORMAT": "3.0", "VERSION": "3.0"}
    SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    return root


def _parsed(original: Original) -> Element:
    content = "".join(read_pieces(original.file, original.encoding, MAX_LINE_LENGTH)).lstrip()
    if not content:
        return _blank()
    parser = XMLParser(target=ElementTree.TreeBuilder(insert_comments=True), forbid_dtd=True)
    parser.feed(content)
    return parser.close()


def _add_tiers(root: Element, tiers: Tiers) -> int:
    """Returns the number of the last annotation."""
    last = _last_number(root, "ANNOTATION_ID")
    types = dict(zip(KINDS, _add_types(root), strict=True))
    slots: list[tuple[int, Element, str]] = []
    for name, intervals in tiers.items():
        kind, at, speaker = name.partition("@")
        parent = {} if kind == UTTERANCES else {"PARENT_REF": UTTERANCES + at + speaker}
        tier = _add(root, Element("TIER", parent, TIER_ID=name, LINGUISTIC_TYPE_REF=types[kind]))
        for start, end, text in intervals:
            holder, last = SubElement(tier, "ANNOTATION"), last + 1
            timed = SubElement(holder, "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{last}")
            SubElement(timed, "ANNOTATION_VALUE").text = text
            slots += [(start, timed, "TIME_SLOT_REF1"), (end, timed, "TIME_SLOT_REF2")]
    order, added = _only(root, "TIME_ORDER"), []
    slots.sort(key=lambda slot: slot[0])
    for number, (time, timed, role) in enumerate(slots, _last_number(root, "TIME_SLOT_ID") + 1):
        added.append(Element("TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(time)))
        timed.set(role, f"ts{number}")
    # A slot without a time stays just after the one before it.
    order[:] = heapq.merge([*order], added, key=lambda slot: _number(slot.get("TIME_VALUE", "")))
    return last


def _add_types(root: Element) -> Iterator[str]:
    """Adds a linguistic type for each kind of tier, and gives its name."""
    taken = {each.get("LINGUISTIC_TYPE_ID") for each in root.iter("LINGUISTIC_TYPE")}
    if root.find("CONSTRAINT[@STEREOTYPE='Included_In']") is None:
        about = "Within the parent's time"
        _add(root, Element("CONSTRAINT", STEREOTYPE="Included_In", DESCRIPTION=about))
    for kind in KINDS:
        names = itertools.chain([kind], (f"{kind} ({number})" for number in itertools.count(2)))
        name = next(name for name in names if name not in taken)
        rule = {} if kind == UTTERANCES else {"CONSTRAINTS": "Included_In"}
        _add(root, Element("LINGUISTIC_TYPE", rule, LINGUISTIC_TYPE_ID=name, TIME_ALIGNABLE="true"))
        yield name


def _add(root: Element, part: Element) -> Element:
    earlier = _PARTS[: _PARTS.index(part.tag) + 1]
    root.insert(max((n for n, each in enumerate(root, 1) if each.tag in earlier), default=0), part)
    return part


def _only(root: Element, tag: str) -> Element:
    found = root.find(tag)
    return _add(root, Element(tag)) if found is None else found


def _last_number(root: Element, attribute: str) -> int:
    return max(_number(each.get(attribute, "")) for each in root.iter())


def _number(text: str) -> int:
    digits = re.search("[0-9]{1,18}", text)
    return int(digits[0]) if digits else 0


def _set_property(header: Element, name: str, value: str) -> None:
    found = header.find(f"PROPERTY[@NAME='{name}']")
    (SubElement(header, "PROPERTY", NAME=name) if found is None else found).text = value


def _link(header: Element, source: LinkedAudio) -> None:
    """As ELAN writes it, with no quoting. Only its own type for WAV gets a waveform."""
    path, original = os.path.abspath(source.audio), source.original
    media = {
        re.split(r"[/\\]", m.get("MEDIA_URL", ""))[-1]: m for m in header.iter("MEDIA_DESCRIPTOR")
    }
    if (link := media.get(os.path.basename(path))) is None:
        header.insert(0, link := Element("MEDIA_DESCRIPTOR"))
        if original and original.origin:
            link.set("TIME_ORIGIN", str(round(1000 * original.origin)))
    is_wav = path.lower().endswith(".wav")
    kind = "audio/x-wav" if is_wav else mimetypes.guess_type(path)[0] or "unknown"
    url = unquote(Path(path).as_uri(), errors="surrogateescape")
    link.attrib |= {"MEDIA_URL": url, "MIME_TYPE": kind}
    # A copy is to take its original's place, and until then the whole path serves.
    if place := (Path(original.file) if original else source.target):
        with contextlib.suppress(ValueError):  # No relative path leads to another drive.
            link.set("RELATIVE_MEDIA_URL", _relative(path, place))


def _relative(path: str, target: Path) -> str:
    folder, name = os.path.split(path)
    relative = os.path.relpath(os.path.realpath(folder), os.path.realpath(target.parent))
    return f"{'' if relative[0] == '.' else './'}{Path(relative).as_posix()}/{name}"
