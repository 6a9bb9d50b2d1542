"""A transcript in a text file of its own, with or without times at the start of its lines."""

import os
import re
from collections.abc import Sequence

from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.data.layouts.annotations import READERS
from deepspeech_tf.data.layouts.annotations.elan_text import is_elan_text
from deepspeech_tf.data.layouts.paths import FileFinder
from deepspeech_tf.data.layouts.row_parsing import RowFault
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, TextFileError, read_lines

Lines = Sequence[tuple[int, str]]

TIMED_LINE = re.compile(r"\s*([0-9][0-9.,:]*+)([ \t]++)([0-9][0-9.,:]*+)(?:[ \t]|$)(.*)")

# TIMIT's lines start with 0 and a sample count. A number under 4000 is taken for a spoken one.
_WHOLE_CLIP = re.compile(r"0[ \t]+(?:[4-9][0-9]{3}|[0-9]{5,12})[ \t]+(.*)")
_TIMIT_SUFFIXES = (".PHN", ".phn", ".WRD", ".wrd")
_HTK_TIME = re.compile("[0-9]{5,}")
_HTK_SILENCES = ("sil", "sp", "pau")
_PLAIN_SUFFIXES = (".txt", ".lab")
_TIMED_SUFFIXES = tuple(READERS)


def read_transcript(path: str, encoding: str | None) -> str:
    """The text of a file that a manifest names as the transcript of one clip."""
    lines = transcript_lines(path, encoding)
    if is_draft(path, lines):
        raise drafts.Uncorrected(f"nobody has changed the draft {path}")
    if path.lower().endswith(_TIMED_SUFFIXES) or (text := untimed_text(path, lines)) is None:
        cure = "give that file, or its folder, as the corpus"
        raise RowFault(f"the transcript {path} has times of its own", cure, "missing_text")
    return text


def text_or_its_file(cell: str, audio: str, finder: FileFinder, encoding: str | None) -> str:
    """A manifest's transcript, which is sometimes the path of the file that holds the words."""
    name = cell.strip()
    if not name[-9:].lower().endswith(_PLAIN_SUFFIXES + _TIMED_SUFFIXES):
        return cell
    path = finder.find(name)
    stems = [os.path.basename(file).partition(".")[0] for file in (path, audio)]
    is_path = (
        os.path.isfile(path) or stems[0] == stems[1] or re.fullmatch(r"[^ /\\]*[/\\]\S*", name)
    )
    return read_transcript(path, encoding) if is_path else cell


def is_draft(path: str, lines: Lines) -> bool:
    return drafts.is_draft_text(path, " ".join(line for _, line in lines))


def transcript_lines(path: str, encoding: str | None) -> Lines:
    """The lines that are not blank."""
    lines, length = [], 0
    try:
        for number, line in read_lines(path, encoding):
            if line.strip():
                lines.append((number, line))
            length += len(line) + 1
            if length > MAX_LINE_LENGTH:
                reason = f"has over {MAX_LINE_LENGTH:,} characters"
                raise TextFileError(path, reason, "cut the recording into clips")
    except TextFileError as error:
        reason = f"the transcript {path} {error.reason}"
        raise RowFault(reason, error.cure, "missing_text") from None
    return lines


def untimed_text(path: str, lines: Lines) -> str | None:
    """The words of the whole recording. None if the lines are segments with times."""
    text = " ".join(line for _, line in lines).strip()
    if not text[:1].isdigit() and "\t" not in text:
        return text
    if is_elan_text(lines):
        return None
    # Audacity's lines of frequencies start with a backslash.
    filled = [line.strip() for _, line in lines if line.strip() and not line.startswith("\\")]
    if len(filled) == 1 and (whole := _WHOLE_CLIP.fullmatch(text)):
        return whole[1]
    timed = [found for found in map(TIMED_LINE.match, filled) if found]
    alignments = (os.path.splitext(path)[0] + suffix for suffix in _TIMIT_SUFFIXES)
    if len(timed) == len(filled) == 1 and any(map(os.path.exists, alignments)):
        return timed[0][4].strip()
    if not timed or 2 * len(timed) < len(filled) or not _are_times(timed):
        return text
    if path.lower().endswith(".lab") and all(_HTK_TIME.fullmatch(found[3]) for found in timed):
        # HTK times each word or phone of a clip, and may add scores after it.
        labels = [label for found in timed for label in found[4].split()[:1]]
        return " ".join(label for label in labels if label not in _HTK_SILENCES)
    return None


def _are_times(lines: Sequence[re.Match[str]]) -> bool:
    """A transcript may start with two numbers as well, such as 19 84 or 1.5 2.5."""
    if "\t" in lines[0][2] or re.search(r"\.[0-9]{4}|:.*[:.]", lines[0][1]):
        return True
    starts_and_ends = (time.replace(",", ".") for line in lines[:3] for time in line.group(1, 3))
    try:
        times = list(map(float, starts_and_ends))
    except ValueError:
        return False
    is_counting = all(time.is_integer() for time in times) and times[-1] - times[0] < 100
    return len(lines) > 1 and times == sorted(times) and not is_counting
