"""The hits of `search`, as JSON lines or as a page with clips to play."""

import base64
import dataclasses
import io
import logging
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import soundfile

from deepspeech_tf.data.audio import AudioError, load_row
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError, printable
from deepspeech_tf.inference.output.formats import json_line, one_line, print_result
from deepspeech_tf.storage.atomic import explain_write_errors, write_text
from deepspeech_tf.storage.pages import TEMPLATES

log = logging.getLogger(__name__)

_EARLIER_HITS = re.compile(rb'"score": [0-9.]+, "context": |<title>Search results<')
_CLIPS_ON_PAGE, _LEAST_CLIPS_PER_WORD = 300, 10
_CLIP_MARGIN_SECONDS, _CLIP_RATE = 1.5, 16000


class Hit(NamedTuple):
    """Times are seconds of the recording. The context is the transcript before, there and after."""

    row: Utterance
    word: str
    start: float
    end: float
    score: float
    context: tuple[str, str, str]


def require_replaceable(output_file: str, folders: Iterable[str]) -> None:
    """Among the recordings, any file but the hits of an earlier search may be a person's work."""
    path = Path(output_file).resolve()
    if path.is_file() and any(path.is_relative_to(os.path.realpath(each)) for each in folders):
        with explain_write_errors(path), path.open("rb") as file:
            start = file.read(1 << 13)
        if start and not _EARLIER_HITS.search(start):
            raise UserError(
                f"--output_file would overwrite a file of the corpus, {output_file}: choose "
                "another --output_file."
            )


def write_hits(hits: Sequence[Hit], words: Sequence[str], output_file: str | None) -> None:
    by_word: dict[str, list[Hit]] = {word: [] for word in words}
    for hit in hits:
        by_word[hit.word].append(hit)
    if output_file and output_file.lower().endswith((".html", ".htm")):
        text = _page(by_word)
    else:
        text = "".join(json_line(_as_json(hit)) for hit in hits)
    write_text(output_file, text) if output_file else print_result(text)
    counts = ", ".join(f"{len(found):,} for {word}" for word, found in by_word.items())
    log.info("Hits: %s.", one_line(counts))


def _as_json(hit: Hit) -> dict[str, object]:
    found = {"audio": hit.row.audio, "word": hit.word, "start": hit.start, "end": hit.end}
    channel = {} if hit.row.channel is None else {"channel": hit.row.channel}
    return {**found, "score": hit.score, "context": "".join(hit.context), **channel}


def _page(by_word: dict[str, list[Hit]]) -> str:
    return TEMPLATES.get_template("segmenting/search_page.html.jinja").render(
        by_word=by_word,
        most=max(_CLIPS_ON_PAGE // len(by_word), _LEAST_CLIPS_PER_WORD),
        clip=_clip,
        printable=printable,
    )


def _clip(hit: Hit) -> str:
    """As MP3 in Base64, or empty if the recording has gone since."""
    start = max(hit.start - _CLIP_MARGIN_SECONDS, 0)
    span = dataclasses.replace(
        hit.row, offset=start, duration=hit.end + _CLIP_MARGIN_SECONDS - start
    )
    try:
        samples = load_row(span, _CLIP_RATE)
    except AudioError:
        return ""
    soundfile.write(file := io.BytesIO(), samples.clip(-1, 1), _CLIP_RATE, format="MP3")
    return base64.b64encode(file.getvalue()).decode()
