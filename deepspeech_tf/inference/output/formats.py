"""A transcript as the text that `transcribe` writes."""

import io
import json
import re
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from deepspeech_tf.decoding.words import Transcript, Word, text_of
from deepspeech_tf.inference.output import elan, subtitles, textgrid, tiers
from deepspeech_tf.inference.output.phrases import with_speaker_tags
from deepspeech_tf.inference.settings import DEFAULT_LINE_WIDTH

SUFFIXES = {"text": ".txt", "jsonl": ".jsonl", "srt": ".srt", "vtt": ".vtt"}
SUFFIXES |= {"eaf": ".eaf", "textgrid": ".TextGrid"}
TIER_WRITERS = {"eaf": elan.eaf, "textgrid": textgrid.textgrid}
SUBTITLE_WRITERS = {"srt": subtitles.srt, "vtt": subtitles.vtt}

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def formatted(
    transcript: Transcript,
    output_format: str,
    audio: str,
    line_width: int = DEFAULT_LINE_WIDTH,
    source: tiers.LinkedAudio | None = None,
) -> str:
    """Tiers link to no recording, and end with the last word, unless `source` is given."""
    if output_format in SUBTITLE_WRITERS:
        return SUBTITLE_WRITERS[output_format](transcript.words, line_width)
    if output_format in TIER_WRITERS:
        return TIER_WRITERS[output_format](transcript.words, source)
    if output_format == "text":
        has_speakers = any(word.speaker for word in transcript.words)
        return (
            text_of(with_speaker_tags(transcript.words)) if has_speakers else transcript.text
        ) + "\n"
    row = {"audio": audio, "text": transcript.text, "words": word_rows(transcript.words)}
    if transcript.alternatives:
        row["alternatives"] = [
            {"text": other.text, "score": round(other.score, 4)}
            for other in transcript.alternatives
        ]
    return json_line(row)


def word_rows(words: Iterable[Word]) -> list[dict[str, Any]]:
    return [
        {
            "word": word.word,
            "start": round(word.start, 3),
            "end": round(word.end, 3),
            "confidence": round(word.confidence, 4),
            **({"speaker": word.speaker} if word.speaker else {}),
        }
        for word in words
    ]


def json_line(row: dict[str, Any]) -> str:
    return one_line(json.dumps(row, ensure_ascii=False, allow_nan=False)) + "\n"


def one_line(text: str) -> str:
    """`text` with control characters and a file name's undecodable bytes as JSON escapes."""
    escaped = _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return escaped.encode("utf-8", "backslashreplace").decode()


def print_result(text: str) -> None:
    """Write to standard output at once, around any progress bar, in UTF-8 whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(encoding="utf-8")
    if sys.stdout.isatty():
        tqdm.write(text, end="")
    else:
        sys.stdout.write(text)
    sys.stdout.flush()
