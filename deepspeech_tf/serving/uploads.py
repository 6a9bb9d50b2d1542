"""Reading a transcription request, within limits on its size and its pace."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.types import Message, Receive

from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.serving.refusals import Refusal
from deepspeech_tf.speech.settings import MAX_SPEAKERS

log = logging.getLogger(__name__)

RESPONSE_FORMATS = ("json", "text", "verbose_json", "diarized_json", "srt", "vtt")

# An upload holds one of the server's places, so it may neither stall nor trickle for ever.
_PATIENCE_SECONDS = 30.0
SLOWEST_BYTES_PER_SECOND = 8000
MAX_KEYWORDS, _MAX_KEYWORD_LENGTH = 100, 100
_MAX_FIELDS, _MAX_FIELD_BYTES = MAX_KEYWORDS + 64, 1 << 16


@dataclass(frozen=True)
class Upload:
    audio: BinaryIO
    response_format: str
    language: str
    speakers: int | None
    streams: bool
    gives_logprobs: bool
    keywords: Sequence[str]


@contextlib.asynccontextmanager
async def read_upload(request: Request, max_megabytes: float) -> AsyncIterator[Upload]:
    """Large audio waits in a nameless temporary file, which lasts as long as this context."""
    limited = within_limits(request, max_megabytes)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Refusal(
            400, "invalid_form", "Send multipart/form-data, as curl -F file=@speech.wav does."
        )
    try:
        form = await limited.form(
            max_files=1, max_fields=_MAX_FIELDS, max_part_size=_MAX_FIELD_BYTES
        )
    except OSError as error:
        log.error("Cannot store an upload (%s): free some space in TMPDIR, or change it.", error)
        message = "The server has no room for the upload: try again later."
        raise Refusal(503, "storage_full", message) from None
    try:
        yield _checked(form)
    finally:
        # `form.close` starts a thread for each file, which delays the replies of a busy server.
        for _, part in form.multi_items():
            if isinstance(part, UploadFile):
                part.file.close()


def within_limits(request: Request, max_megabytes: float) -> Request:
    return Request(request.scope, _LimitedBody(request, max_megabytes))


def _checked(form: FormData) -> Upload:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        message = "Upload the audio itself as the part named file. Paths and URLs are never opened."
        raise Refusal(400, "missing_file", message, "file")
    response_format = str(form.get("response_format") or "json")
    if response_format not in RESPONSE_FORMATS:
        message = f"response_format must be one of {', '.join(RESPONSE_FORMATS)}."
        raise Refusal(400, "unsupported_value", message, "response_format")
    streams = str(form.get("stream")).lower() in ("true", "1")
    if streams and response_format in ("srt", "vtt"):
        message = "Subtitles come whole: leave out stream, or choose another response_format."
        raise Refusal(400, "unsupported_value", message, "stream")
    include = _listed(form, "include")
    if {*include} - {"logprobs"} or (include and not response_format.endswith("json")):
        message = "include can hold only logprobs, and goes with a response_format of JSON."
        raise Refusal(400, "unsupported_value", message, "include")
    if known := [name for name in form if name.startswith("known_speaker_")]:
        message = "Speakers are numbered, and cannot be named: leave out known speakers."
        raise Refusal(400, "unsupported_value", message, known[0].removesuffix("[]"))
    speakers = str(form.get("speakers") or "")
    counts = map(str, range(1, MAX_SPEAKERS + 1)) if response_format == "diarized_json" else ()
    if speakers and speakers not in counts:
        message = f"speakers is a number from 1 to {MAX_SPEAKERS}, and goes with diarized_json."
        raise Refusal(400, "unsupported_value", message, "speakers")
    language = str(form.get("language") or "unknown")
    count, keywords = int(speakers) if speakers else None, _listed(form, "keywords")
    return Upload(file.file, response_format, language, count, streams, bool(include), keywords)


def _listed(form: FormData, name: str) -> list[str]:
    """OpenAI's clients repeat a list's name with [] after it, and people leave that out."""
    return [str(value) for key in (f"{name}[]", name) for value in form.getlist(key) if value]


def with_keywords(transcriber: Transcriber, keywords: Sequence[str]) -> Transcriber:
    """Raises UserError. Each word slows the beam search, which all clients share."""
    if len(keywords) > MAX_KEYWORDS or any(len(word) > _MAX_KEYWORD_LENGTH for word in keywords):
        raise UserError(
            f"keywords holds up to {MAX_KEYWORDS} words or phrases, each of up to "
            f"{_MAX_KEYWORD_LENGTH} characters."
        )
    return transcriber.with_keywords(keywords) if keywords else transcriber


class _LimitedBody:
    """A request's `receive`, which counts what arrives: a chunked body declares no length."""

    def __init__(self, request: Request, max_megabytes: float) -> None:
        self._receive: Receive = request.receive
        self._max_megabytes = max_megabytes
        self._received = 0
        self._started = time.monotonic()
        self._require_within_limit(float(request.headers.get("content-length", 0)))

    async def __call__(self) -> Message:
        ahead = self._received / SLOWEST_BYTES_PER_SECOND - (time.monotonic() - self._started)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS + min(ahead, 0)):
                message = await self._receive()
        except TimeoutError:
            raise Refusal(408, "upload_too_slow", "The upload stalled: send it again.") from None
        self._received += len(message.get("body", b""))
        self._require_within_limit(self._received)
        return message

    def _require_within_limit(self, size: float) -> None:
        if size > self._max_megabytes * 2**20:
            message = (
                f"The request is over {self._max_megabytes:g} MB: compress or split the audio, or "
                "raise the server's --max_upload_megabytes."
            )
            raise Refusal(413, "upload_too_large", message, "file")
