"""The server's web page: its files, and the subtitles and ELAN files that it saves."""

import json
import re
from importlib import resources
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from deepspeech_tf.decoding.words import Transcript, Word
from deepspeech_tf.inference.output.formats import formatted
from deepspeech_tf.inference.output.tiers import LinkedAudio
from deepspeech_tf.serving.refusals import Refusal

MAX_SAVED_MEGABYTES = 16
# Python's own table comes from the registry on Windows, where scripts are often plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {
    file.name: (file.read_bytes(), _TYPES[Path(file.name).suffix])
    for file in resources.files(__package__).iterdir()
    if file.name.endswith(tuple(_TYPES))
}
_HEADERS = {
    # The browser then runs these scripts alone, and lets them reach only this server.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src "
        "data:; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_MAX_SECONDS, _MAX_WORD_LENGTH = 1e7, 10_000


async def asset(request: Request) -> Response:
    if not (found := _FILES.get(request.path_params.get("name", "index.html"))):
        raise HTTPException(404)
    return Response(found[0], headers=_HEADERS, media_type=found[1])


def saved(body: bytes) -> Response:
    """The page sends back the words that it was given, so the server keeps no one's text."""
    try:
        given = json.loads(body)
        kind, words = given["format"], sorted(map(_word, given["words"]), key=lambda w: w.start)
        name = re.split(r"[/\\]", given["name"])[-1].replace("\0", "")
        seconds = max(_seconds(given["duration"]), *(word.end for word in words))
        if kind not in ("srt", "eaf"):
            raise ValueError(kind)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Refusal(400, "invalid_form", "This is not what the page sends: reload it.") from None
    # ELAN then looks for the recording beside the file, and no folder of the server is named.
    source = LinkedAudio(f"/{name}", seconds, Path("/draft.eaf")) if name.strip(".") else None
    text = formatted(Transcript("", tuple(words)), kind, name, source=source)
    return PlainTextResponse(text.encode(errors="replace"))


def _word(row: dict[str, Any]) -> Word:
    text, start, end = row["word"].strip(), _seconds(row["start"]), _seconds(row["end"])
    if not 0 < len(text) <= _MAX_WORD_LENGTH or end < start:
        raise ValueError(row)
    marks = {"follows_space": bool(row["follows_space"]), "is_doubtful": bool(row["doubtful"])}
    return Word(text, start, end, 1.0, None, **marks)


def _seconds(value: Any) -> float:
    if not 0 <= value <= _MAX_SECONDS:
        raise ValueError(value)
    return float(value)
