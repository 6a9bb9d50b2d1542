"""CHAT, the format of CHILDES and TalkBank. Only the speakers' own lines are speech."""

import re
import unicodedata

from deepspeech_tf.data.layouts.annotations.document import (
    BadSegment,
    Document,
    Link,
    Segment,
    Tier,
)
from deepspeech_tf.data.layouts.row_parsing import RowFault
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_lines

_SPEECH = re.compile(r"\*([^\s:]{1,50}):\s*(.*)")
_MEDIA = re.compile(r"@Media:\s*([^,]+)")
_BULLET = re.compile("([0-9]{1,12})_([0-9]{1,12})-?\x15")
# pylangacq leaves these in: another speaker's word, a word's class, and an event such as &=laughs.
_UNSPOKEN = re.compile(r"&[*=]\S++|\$\w\S*+")
_UNTRANSCRIBED = re.compile(r"\b(yyy|www)\b")
_NO_TIME = RowFault("the line has no time bullet", "link it to its media in CLAN", "bad_span")


def read_chat(file: str, encoding: str | None) -> Document:
    import pylangacq

    tiers: dict[int, list[str]] = {}
    for number, line in read_lines(file, encoding):
        if line.startswith(("*", "%", "@")) or not tiers:
            tiers[number] = parts = []
        parts.append(line.strip())
    lines = {number: " ".join(parts).strip() for number, parts in tiers.items()}
    if "@Begin" not in lines.values():
        raise UserError(f"{file} has no line @Begin, so it is not in CHAT: correct it.")
    speech = {number: found for number, line in lines.items() if (found := _SPEECH.match(line))}
    main_lines = "".join(f"*X:\t{_UNSPOKEN.sub('', found[2])}\n" for found in speech.values())
    utterances = pylangacq.CHAT.from_strs([main_lines], strict=False).utterances()
    segments: list[Segment | BadSegment] = []
    for (number, found), utterance in zip(speech.items(), utterances, strict=True):
        text = _without_symbols(_UNTRANSCRIBED.sub("xxx", utterance.audible or ""))
        if not any(map(str.isalpha, text)):
            continue
        if bullets := _BULLET.findall(found[2]):
            span = int(bullets[0][0]) / 1000, int(bullets[-1][1]) / 1000
            segments.append(Segment(number, *span, text, found[1]))
        else:
            segments.append(BadSegment(number, _NO_TIME))
    media = [Link([found[1].strip()]) for found in map(_MEDIA.match, lines.values()) if found]
    return Document([Tier("", segments)], media)


def _without_symbols(text: str) -> str:
    """Arrows mark intonation, and a plus joins a compound or starts a terminator."""
    marks = {each for each in text if unicodedata.category(each) in ("Sm", "So")}
    return " ".join(text.translate({ord(m): " " if m == "+" else "" for m in marks}).split())
