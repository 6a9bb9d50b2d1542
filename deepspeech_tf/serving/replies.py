"""A transcript in each of OpenAI's formats, whole or as a stream of events."""

import itertools
import math
import statistics
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from starlette.responses import JSONResponse, PlainTextResponse, Response

from deepspeech_tf.decoding.words import Transcript, Word, joined, text_of
from deepspeech_tf.inference.output.formats import formatted, word_rows
from deepspeech_tf.inference.output.phrases import turns
from deepspeech_tf.inference.output.subtitles import Cue, cues
from deepspeech_tf.serving.uploads import Upload

_LEAST_CONFIDENCE = 1e-9
Event = dict[str, Any]


def reply(transcript: Transcript, duration: float, upload: Upload) -> Response:
    if upload.response_format.endswith("json"):
        body = _text(transcript.text, transcript.words, upload)
        if upload.response_format != "json":
            body |= {"task": "transcribe", "duration": round(duration, 3)}
        if upload.response_format == "verbose_json":
            body |= {"language": upload.language, "words": word_rows(transcript.words)}
            body["segments"] = [_segment(*entry) for entry in enumerate(cues(transcript.words))]
        elif upload.response_format == "diarized_json":
            body["segments"] = [_turn(*entry) for entry in enumerate(turns(transcript.words))]
        return JSONResponse(body)
    media_type = "text/vtt" if upload.response_format == "vtt" else None
    text = formatted(transcript, upload.response_format, audio="")
    return PlainTextResponse(text, media_type=media_type)


def streamed(
    parts: Iterable[Transcript],
    finish: Callable[[Transcript], Transcript],
    duration: float,
    upload: Upload,
) -> Iterator[Event]:
    """A delta for each part. Turns come last, since `finish` tells voices apart only then."""
    whole = Transcript("")
    for part in parts:
        before, whole = whole, joined([whole, part])
        words, text = whole.words[len(before.words) :], whole.text[len(before.text) :]
        if text:
            delta = {"type": "transcript.text.delta", **_text(text, words, upload, "delta")}
            if upload.response_format == "verbose_json":
                delta |= {"duration": round(duration, 3), "words": marked_words(words)}
            yield delta
    whole = finish(whole)
    if upload.response_format == "diarized_json":
        yield from (_turn(*entry) for entry in enumerate(turns(whole.words)))
    yield {"type": "transcript.text.done", **_text(whole.text, whole.words, upload)}


def marked_words(words: Sequence[Word]) -> list[dict[str, Any]]:
    """With what a page needs to show them: which to check, and where the text has spaces."""
    spaces = [False, *(" " in text_of(pair) for pair in itertools.pairwise(words))]
    return [
        row | {"doubtful": word.is_doubtful, "follows_space": is_spaced}
        for row, word, is_spaced in zip(word_rows(words), words, spaces, strict=False)
    ]


def logprobs(words: Iterable[Word]) -> list[dict[str, Any]]:
    """A token is a word, and its probability is the word's confidence."""
    return [
        {"token": word.word, "bytes": list(word.word.encode()), "logprob": round(_log(word), 4)}
        for word in words
    ]


def _log(word: Word) -> float:
    return math.log(max(word.confidence, _LEAST_CONFIDENCE))


def _text(text: str, words: Sequence[Word], upload: Upload, name: str = "text") -> Event:
    return {name: text, **({"logprobs": logprobs(words)} if upload.gives_logprobs else {})}


def _segment(number: int, cue: Cue) -> dict[str, Any]:
    text = cue.text.encode()
    return {
        "id": number,
        "start": round(cue.start, 3),
        "end": round(cue.words[-1].end, 3),
        "text": cue.text,
        "avg_logprob": round(statistics.fmean(map(_log, cue.words)), 4),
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
