"""CMU Sphinx, as in AN4: etc/X.fileids and etc/X.transcription, with the audio under wav/."""

import collections
import os
import re
import sys
from collections.abc import Iterator

from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, FileFinder
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault, cited_line, find_audio
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.lines import read_lines

SUFFIXES = (".fileids", ".transcription")

_ID_AT_END = re.compile(r"(?<!\S)\(([^()]+)\)$|(?<=>)\(([^()]+)\)$")
# Sentence tags, silences, noises such as ++COUGH++, and the number of a pronunciation.
_NOT_SPOKEN = re.compile(r"</?s>|(<sil>|\+\+\w+\+\+) *|(?<=\w)\(\d\)", re.IGNORECASE)


def read_sphinx(file: str, config: ReadingConfig) -> Iterator[Row]:
    """`file` is either of the pair. Lines are matched by id, so a missing one shifts nothing."""
    ids_file, text_file = (os.path.splitext(file)[0] + suffix for suffix in SUFFIXES)
    folder = os.path.dirname(file)
    parent = os.path.join(folder, os.pardir)
    finder = FileFinder(
        [f"{parent}/wav", os.path.join(folder, "wav"), parent, folder], AUDIO_SUFFIXES
    )
    # Speakers may share an id; theirs are then taken in order.
    transcripts: dict[str, list[tuple[int, str]]] = collections.defaultdict(list)
    for number, line in read_lines(text_file, config.text_encoding):
        if line := line.strip():
            found = _ID_AT_END.search(line)
            name = _last_part(found[1] or found[2]) if found else ""
            transcripts[name].append((number, line[: found.start()] if found else line))
    for number, line in read_lines(ids_file, config.text_encoding):
        if not (name := line.strip()):
            continue
        try:
            if not transcripts.get(_last_part(name)):
                reason = f"{text_file} has no line for this id"
                raise RowFault(reason, "add one that ends with (id)", "missing_text")
            text_line, text = transcripts[_last_part(name)].pop(0)
            text = _NOT_SPOKEN.sub("", text).strip()
            speaker = sys.intern(os.path.basename(os.path.dirname(name.replace("\\", "/"))))
            audio = find_audio(finder, name)
            place = cited_line(audio, (text_file, text_line), (ids_file, number))
            yield Utterance(audio, text, *place, speaker=speaker)
        except RowFault as fault:
            yield fault.at(ids_file, number, name)
    unlisted = RowFault(f"the line ends with no id of {ids_file}", "add it", "missing_audio")
    for number, name in sorted((n, name) for name, left in transcripts.items() for n, _ in left):
        yield unlisted.at(text_file, number, name)


def _last_part(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2].strip()
