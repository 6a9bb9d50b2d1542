"""`transcribe` on raw audio from a pipe."""

import io
import shutil
import sys
from collections.abc import Iterable

import numpy as np

from deepspeech_tf.config.inference import TranscribeConfig
from deepspeech_tf.data.audio.loading import resampled
from deepspeech_tf.decoding.words import join_words
from deepspeech_tf.inference.live.raw_audio import RawAudio
from deepspeech_tf.inference.live.stream import Stream
from deepspeech_tf.inference.output.formats import formatted, print_result
from deepspeech_tf.inference.samples import checked_samples
from deepspeech_tf.inference.transcriber import Transcriber


def transcribe_pipe(config: TranscribeConfig, pipe: io.BufferedIOBase) -> None:
    """Text from a model that can stream is written as it settles; the rest, when the pipe ends."""
    transcriber = Transcriber(config, config)
    rate = config.stdin_sample_rate or transcriber.sample_rate
    audio = RawAudio(pipe)
    if transcriber.spec.model.can_stream and config.output_format == "text":
        _print_live(Stream(transcriber, rate), audio)
    else:
        blocks = resampled(map(checked_samples, audio), rate, transcriber.sample_rate)
        transcript = transcriber.transcribe(blocks, config.n_best)
        print_result(formatted(transcript, config.output_format, "-", config.max_line_width))
    if audio.interrupted:
        raise KeyboardInterrupt


def _print_live(stream: Stream, blocks: Iterable[np.ndarray]) -> None:
    words_printed = 0
    for block in blocks:
        update = stream.feed(block)
        if update.final.text:
            _show_partial("")
            print_result(update.final.text + "\n")
            words_printed += len(update.final.words)
        _show_partial(update.partial)
    _show_partial("")
    rest = stream.finish().words[words_printed:]
    if rest or not words_printed:
        print_result(join_words(word.word for word in rest) + "\n")


def _show_partial(text: str) -> None:
    if sys.stderr.isatty():
        room = shutil.get_terminal_size().columns // (1 if text.isascii() else 2) - 1
        print(f"\r\x1b[K{text[-room:]}", end="", file=sys.stderr, flush=True)
