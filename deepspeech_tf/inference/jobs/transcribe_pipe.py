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
from deepspeech_tf.inference.live.emission_stream import EmissionStream
from deepspeech_tf.inference.live.raw_audio import RawAudio
from deepspeech_tf.inference.live.turns import PauseRule, TurnFinder, TurnPart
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
        find = _at_the_models_pauses if transcriber.spec.model.can_stream else _at_heard_pauses
        pause_seconds = config.pause_seconds or PIPE_PAUSE_SECONDS
        transcripts = find(transcriber, blocks, pause_seconds, config.n_best)
        transcripts = _at_least_one(transcripts, joined([], config.n_best))
    else:
        transcripts = iter([transcriber.transcribe(blocks, config.n_best)])
    for transcript in transcripts:
        print_result(formatted(transcript, config.output_format, "-", config.max_line_width))
    if audio.interrupted:
        raise KeyboardInterrupt


def _at_the_models_pauses(
    transcriber: Transcriber, blocks: Iterable[np.ndarray], pause_seconds: float, n_best: int
) -> Iterator[Transcript]:
    stream = EmissionStream(transcriber, pause_seconds)
    for block in blocks:
        for span in stream.feed(block):
            _show_partial("")
            yield transcriber.decode(span, n_best)
        _show_partial(stream.open_text())
    _show_partial("")
    yield from (transcriber.decode(span, n_best) for span in stream.finish())


def _at_heard_pauses(
    transcriber: Transcriber, blocks: Iterable[np.ndarray], pause_seconds: float, n_best: int
) -> Iterator[Transcript]:
    turns = TurnFinder(transcriber.sample_rate, PauseRule(pause_seconds))
    captioner = Captioner(transcriber, n_best)

    def transcripts(parts: list[TurnPart]) -> list[Transcript]:
        return [caption for caption in captioner.follow(parts) if isinstance(caption, Transcript)]

    # A short input that never pauses goes through whole, and so gets the text that its file would.
    whole: list[np.ndarray] | None = []
    room = VIEW_SECONDS * transcriber.sample_rate
    for block in blocks:
        finished = transcripts(turns.feed(block))
        yield from finished
        room -= len(block)
        if finished or room < 0:
            whole = None
        elif whole is not None:
            whole.append(block)
    if whole is not None:
        yield transcriber.transcribe(whole, n_best)
    elif turns.is_in_turn:
        yield from transcripts(turns.commit())


def _at_least_one(transcripts: Iterable[Transcript], empty: Transcript) -> Iterator[Transcript]:
    """Those that hold words. A silent input still gets its line, as a silent file does."""
    spoken = (transcript for transcript in transcripts if transcript.text)
    yield next(spoken, empty)
    yield from spoken


def _show_partial(text: str) -> None:
    if sys.stderr.isatty():
        room = shutil.get_terminal_size().columns // (1 if text.isascii() else 2) - 1
        print(f"\r\x1b[K{text[-room:]}", end="", file=sys.stderr, flush=True)
