"""`transcribe` on raw audio from a pipe."""

import io
import shutil
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from deepspeech_tf.data.audio.loading import resampled
from deepspeech_tf.decoding.words import Transcript, joined
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.live.stream import Caption, Stream
from deepspeech_tf.inference.output.formats import formatted, print_result
from deepspeech_tf.inference.samples import checked_samples
from deepspeech_tf.inference.settings import PIPE_PAUSE_SECONDS, TranscribeConfig
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.speech.cutter import LONGEST_CLIP_SECONDS
from deepspeech_tf.speech.turns import PauseRule

_FILE_SIGNATURES = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"NIST", b"FORM", b"ID3\x03", b"ID3\x04")
_READ_BYTES = 1 << 16


def transcribe_pipe(config: TranscribeConfig, pipe: io.BufferedIOBase) -> None:
    """Text and JSON lines are written at each pause; subtitles and tiers, when the pipe ends."""
    transcriber = Transcriber(config, config)
    rate = config.stdin_sample_rate or transcriber.sample_rate
    audio = RawAudio(pipe)
    blocks = resampled(map(checked_samples, audio), rate, transcriber.sample_rate)
    if config.writes_lines:
        transcripts = _at_each_pause(transcriber, blocks, config)
        transcripts = _at_least_one(transcripts, joined([], config.n_best))
    else:
        transcripts = iter([transcriber.transcribe(transcriber.segments(blocks), config.n_best)])
    for transcript in transcripts:
        print_result(formatted(transcript, config.output_format, "-", config.max_line_width))
    if audio.interrupted:
        raise KeyboardInterrupt


def _at_each_pause(
    transcriber: Transcriber, blocks: Iterable[np.ndarray], config: TranscribeConfig
) -> Iterator[Transcript]:
    rule = PauseRule(config.pause_seconds or PIPE_PAUSE_SECONDS)
    stream = Stream(transcriber, rule, n_best=config.n_best)
    # A short input that never pauses goes through whole, and so gets the text that its file would.
    whole: list[np.ndarray] | None = []
    room = LONGEST_CLIP_SECONDS * transcriber.sample_rate
    for block in blocks:
        finished = _transcripts(stream.follow(block))
        if finished:
            _show_partial("")
            yield from finished
        _show_partial(stream.open_text)
        room -= len(block)
        if finished or room < 0:
            whole = None
        elif whole is not None:
            whole.append(block)
    _show_partial("")
    if whole is not None:
        yield transcriber.transcribe(transcriber.segments(whole), config.n_best)
    elif stream.turns.is_in_turn:
        yield from _transcripts(stream.commit())


def _transcripts(captions: Iterable[Caption]) -> list[Transcript]:
    return [caption for caption in captions if isinstance(caption, Transcript)]


def _at_least_one(transcripts: Iterable[Transcript], empty: Transcript) -> Iterator[Transcript]:
    """Those that hold words. A silent input still gets its line, as a silent file does."""
    spoken = (transcript for transcript in transcripts if transcript.text)
    yield next(spoken, empty)
    yield from spoken


def _show_partial(text: str) -> None:
    if sys.stderr.isatty():
        room = shutil.get_terminal_size().columns // (1 if text.isascii() else 2) - 1
        print(f"\r\x1b[K{text[-room:]}", end="", file=sys.stderr, flush=True)


class RawAudio:
    """Blocks of little-endian 16-bit samples, as soon as they arrive.

    Ctrl-C while waiting ends the blocks and sets `interrupted`: it is how a live recording ends.
    """

    def __init__(self, pipe: io.BufferedIOBase) -> None:
        self._pipe = pipe
        self.interrupted = False

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            data = self._pipe.read(4)
            if data in _FILE_SIGNATURES:
                raise UserError(
                    "Standard input holds an audio file, and - reads raw 16-bit samples: give "
                    "the file's path, or have the sender write raw audio (ffmpeg -f s16le -ac 1)."
                )
            while True:
                whole = len(data) // 2
                yield np.frombuffer(data, "<i2", whole)
                if not (more := self._pipe.read1(_READ_BYTES)):
                    return
                data = data[2 * whole :] + more
        except KeyboardInterrupt:
            self.interrupted = True
