"""A draft as a Praat TextGrid, or as more tiers in the copy of one."""

from collections.abc import Iterator, Sequence

from deepspeech_tf.data.layouts.annotations.draft_tiers import Interval
from deepspeech_tf.data.layouts.annotations.textgrid import read_header
from deepspeech_tf.decoding.words import Word
from deepspeech_tf.inference.output.tiers import LinkedAudio, tiers_of
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, read_pieces

_BLANK = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = {}
tiers? <exists>
size = 0
item []:
"""


def textgrid(words: Sequence[Word], source: LinkedAudio | None = None) -> str:
    """It has no link: a TextGrid goes with the sound of the same name."""
    tiers, length = tiers_of(words, source)
    if source and source.original:
        file = source.original.file
        content = "".join(read_pieces(file, source.original.encoding, MAX_LINE_LENGTH))
    else:
        # Praat aligns a TextGrid only with a sound that ends at the very same time.
        is_exact = source and length == int(source.seconds * 1000)
        file, content = "", _BLANK.format(source.seconds if source and is_exact else length / 1000)
    header = read_header(file, content)
    lines = []
    for number, (name, spoken) in enumerate(tiers.items(), header.tiers + 1):
        lines += [f"    item [{number}]:", *_tier(name, spoken, header.start, header.end)]
    if "item [" not in content:  # The short format has the values alone.
        lines = [line.partition(" = ")[2] for line in lines if " = " in line]
    before, after = content[: header.tiers_at.start], content[header.tiers_at.stop :]
    content = f"{before}{header.tiers + len(tiers)}{after}".rstrip()
    return "".join(f"{line}\n" for line in [content, *lines])


def _tier(name: str, spoken: Sequence[Interval], first: float, last: float) -> Iterator[str]:
    intervals = list(_with_gaps(spoken, first, last))
    fields = ['class = "IntervalTier"', f'name = "{name}"', f"xmin = {first}", f"xmax = {last}"]
    fields.append(f"intervals: size = {len(intervals)}")
    for place, (start, end, text) in enumerate(intervals, 1):
        quoted = text.replace('"', '""')
        values = f"xmin = {start}", f"xmax = {end}", f'text = "{quoted}"'
        fields += [f"intervals [{place}]:", *(f"    {value}" for value in values)]
    return (f"        {field}" for field in fields)


def _with_gaps(
    intervals: Sequence[Interval], first: float, last: float
) -> Iterator[tuple[float, float, str]]:
    now = first
    for start, end, text in intervals:
        if now < start / 1000:
            yield now, start / 1000, ""
        now = last if end >= int(last * 1000) else end / 1000
        yield start / 1000, now, text
    if now < last:
        yield now, last, ""
