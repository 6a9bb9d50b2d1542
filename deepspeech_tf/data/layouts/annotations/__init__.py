"""Files that say what is spoken when in a long recording, one module for each format."""

from collections.abc import Callable

from deepspeech_tf.data.layouts.annotations import chat, elan, stm, subtitles, textgrid
from deepspeech_tf.data.layouts.annotations.document import Document

READERS: dict[str, Callable[[str, str | None], Document]] = {
    ".eaf": elan.read_elan,
    ".textgrid": textgrid.read_textgrid,
    ".srt": subtitles.read_subtitles,
    ".vtt": subtitles.read_subtitles,
    ".stm": stm.read_stm,
    ".cha": chat.read_chat,
}
TIERED_SUFFIXES = (".eaf", ".textgrid")
