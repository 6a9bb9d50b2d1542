"""What the server answers: its page, and a transcript in each of OpenAI's formats."""

import base64
import hashlib
import math
import re
import statistics
import zlib
from importlib import resources
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response

from deepspeech_tf.decoding.words import Transcript, Word, text_of
from deepspeech_tf.inference.output.formats import formatted, word_rows
from deepspeech_tf.inference.output.phrases import turns
from deepspeech_tf.inference.output.subtitles import Cue, cues
from deepspeech_tf.serving.uploads import Upload

LEAST_CONFIDENCE = 1e-9
_HTML = resources.files(__package__).joinpath("page.html").read_text("utf-8")


def reply(transcript: Transcript, duration: float, upload: Upload) -> Response:
    if upload.response_format == "json":
        return JSONResponse({"text": transcript.text})
    if upload.response_format == "verbose_json":
        return JSONResponse(
            {
                "task": "transcribe",
                "language": upload.language,
                "duration": round(duration, 3),
                "text": transcript.text,
                "words": word_rows(transcript.words),
                "segments": [_segment(*entry) for entry in enumerate(cues(transcript.words))],
            }
        )
    if upload.response_format == "diarized_json":
        return JSONResponse(
            {
                "task": "transcribe",
                "duration": round(duration, 3),
                "text": transcript.text,
                "segments": [_turn(*entry) for entry in enumerate(turns(transcript.words))],
            }
        )
    media_type = "text/vtt" if upload.response_format == "vtt" else None
    text = formatted(transcript, upload.response_format, audio="")
    return PlainTextResponse(text, media_type=media_type)


def _segment(number: int, cue: Cue) -> dict[str, Any]:
    text = cue.text.encode()
    logs = [math.log(max(word.confidence, LEAST_CONFIDENCE)) for word in cue.words]
    return {
        "id": number,
        "start": round(cue.start, 3),
        "end": round(cue.words[-1].end, 3),
        "text": cue.text,
        "avg_logprob": round(statistics.fmean(logs), 4),
        "compression_ratio": round(len(text) / len(zlib.compress(text)), 4),
        # Clients require these, and they mean nothing outside Whisper.
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "no_speech_prob": 0.0,
    }


def _turn(number: int, words: list[Word]) -> dict[str, Any]:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{number}",
        "speaker": words[0].speaker,
        "start": round(words[0].start, 3),
        "end": round(words[-1].end, 3),
        "text": text_of(words),
    }


def _hash_of(tag: str) -> str:
    (content,) = re.findall(f"<{tag}[^>]*>(.*?)</{tag}>", _HTML, re.DOTALL)
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


# The browser then runs the page's own script alone, and lets it reach only this server.
_POLICY = (
    f"default-src 'none'; script-src {_hash_of('script')} blob:; style-src {_hash_of('style')}; "
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def page(_: Request) -> Response:
    return HTMLResponse(_HTML, headers={"Content-Security-Policy": _POLICY})
