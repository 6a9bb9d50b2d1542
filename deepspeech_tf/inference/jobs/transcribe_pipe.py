"""`transcribe` on raw audio from a pipe."""

import io
import shutil
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from deepspeech_tf.config.inference import PIPE_PAUSE_SECONDS, TranscribeConfig
from deepspeech_tf.data.audio.loading import resampled
from deepspeech_tf.decoding.transcript import Transcript
from deepspeech_tf.inference.live.captions import Captioner
from deepspeech_tf.inference.live.raw_audio import RawAudio
from deepspeech_tf.inference.live.turns import PauseRule, TurnFinder
from deepspeech_tf.inference.long_audio.joining import joined
from deepspeech_tf.inference.long_audio.segmentation import VIEW_SECONDS
from deepspeech_tf.inference.output.formats import formatted, print_result
from deepspeech_tf.inference.samples import checked_samples
from deepspeech_tf.inference.transcriber import Transcriber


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
        transcripts = iter([transcriber.transcribe(blocks, config.n_best)])
    for transcript in transcripts:
        print_result(formatted(transcript, config.output_format, "-", config.max_line_width))
    if audio.interrupted:
        raise KeyboardInterrupt


def _at_each_pause(
    transcriber: Transcriber, blocks: Iterable[np.ndarray], config: TranscribeConfig
) -> Iterator[Transcript]:
    rule = PauseRule(config.pause_seconds or PIPE_PAUSE_SECONDS)
    turns = TurnFinder(transcriber.sample_rate, rule)
    captioner = Captioner(transcriber, config.n_best)
    # A short input that never pauses goes through whole, and so gets the text that its file would.
    whole: list[np.ndarray] | None = []
    room = VIEW_SECONDS * transcriber.sample_rate
    for block in blocks:
        finished = captioner.transcripts(turns.feed(block))
        if finished:
            _show_partial("")
            yield from finished
        _show_partial(captioner.open_text)
        room -= len(block)
        if finished or room < 0:
            whole = None
        elif whole is not None:
            whole.append(block)
    _show_partial("")
    if whole is not None:
        yield transcriber.transcribe(whole, config.n_best)
    elif turns.is_in_turn:
        yield from captioner.transcripts(turns.commit())


def _at_least_one(transcripts: Iterable[Transcript], empty: Transcript) -> Iterator[Transcript]:
    """Those that hold words. A silent input still gets its line, as a silent file does."""
    spoken = (transcript for transcript in transcripts if transcript.text)
    yield next(spoken, empty)
    yield from spoken


def _show_partial(text: str) -> None:
    if sys.stderr.isatty():
        room = shutil.get_terminal_size().columns // (1 if text.isascii() else 2) - 1
        print(f"\r\x1b[K{text[-room:]}", end="", file=sys.stderr, flush=True)
