"""Settings for running an export, and those of `transcribe`."""

import re
from dataclasses import dataclass

from deepspeech_tf.data.settings import require_encoding
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import Needs, given_settings, setting
from deepspeech_tf.speech.settings import MAX_SPEAKERS, DetectorConfig

DEFAULT_BATCH_SIZE = 32
DEFAULT_LINE_WIDTH = 42
PIPE_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class ExportedModelConfig(DetectorConfig):
    """Model."""

    export_dir: str = setting(
        "",
        "Folder that `export` wrote, whose newest version is used, or one version in it.",
        required=True,
        is_path=True,
    )
    batch_size: int = setting(
        DEFAULT_BATCH_SIZE,
        "Most clips that go through the model together. 1 turns batching off.",
        at_least=1,
        at_most=256,
    )
    device: str = setting(
        "auto",
        "Where the model runs: cpu, gpu (the first), gpu:N (counted from 0), or auto, which is "
        "the first GPU if there is one and otherwise the CPU.",
    )

    def _check(self) -> None:
        if not re.fullmatch("auto|cpu|gpu(:[0-9]{1,4})?", self.device):
            raise UserError(
                f"--device={self.device} is not known: choose auto, cpu, gpu, or gpu:N as in gpu:1."
            )


@dataclass(frozen=True, kw_only=True)
class TranscribeConfig(ExportedModelConfig, DecoderConfig):
    """Input and output."""

    output_format: str = setting(
        "text",
        "Plain text, JSON lines with word times, SRT or WebVTT subtitles, or tiers to correct in "
        "ELAN or Praat.",
        choices=("text", "jsonl", "srt", "vtt", "eaf", "textgrid"),
    )
    max_line_width: int = setting(
        DEFAULT_LINE_WIDTH,
        "Most columns in a line of subtitles. A Chinese or Japanese character takes two.",
        at_least=8,
        at_most=200,
        needs=Needs("--output_format=srt or vtt", lambda c: c.output_format in ("srt", "vtt")),
    )
    output_dir: str | None = setting(
        None,
        "Write one file per input here. Without it results go to standard output, except "
        "subtitles and tiers for several inputs, which go beside their audio.",
        is_path=True,
    )
    overwrite: bool = setting(
        False,
        "Replace result files that exist, which are otherwise skipped. An ELAN file or TextGrid "
        "that a person made or changed is never replaced.",
    )
    channel: str | None = setting(
        None,
        "The one channel to read, counted from 0, or each, which takes every channel for one "
        "speaker's microphone. Without it, the channels are mixed.",
    )
    audio_track: int | None = setting(
        None,
        "The audio track of a video to read, counted from 0, if not the one that a player takes.",
        at_least=0,
    )
    speakers: int | None = setting(
        None, "Number of speakers to tell apart by voice.", at_least=1, at_most=MAX_SPEAKERS
    )
    fill_untranscribed: bool = setting(
        False,
        "Draft only what a recording's ELAN file or TextGrid leaves empty, into a copy of that "
        "file under --output_dir.",
    )
    tier: tuple[str, ...] = setting(
        (),
        "The tiers whose text shows that a stretch is transcribed, by name or by a pattern such as "
        "tx@*. Without it, any text does.",
        needs=Needs("--fill_untranscribed", lambda c: c.fill_untranscribed),
    )
    text_encoding: str | None = setting(
        None,
        "Encoding of the ELAN files and TextGrids to fill, if they are not Unicode.",
        needs=Needs("--fill_untranscribed", lambda c: c.fill_untranscribed),
    )
    stdin_sample_rate: int | None = setting(
        None,
        "Rate in Hz of the raw 16-bit mono samples that the input - reads, if not the model's.",
        at_least=4000,
        at_most=192000,
    )
    pause_seconds: float | None = setting(
        None,
        f"Length of the pause after which the input - writes a line: {PIPE_PAUSE_SECONDS:g} unless "
        "given.",
        at_least=0.1,
        at_most=MAX_PAUSE_SECONDS,
        needs=Needs("--output_format=text or jsonl", lambda c: c.writes_lines),
    )
    n_best: int = setting(
        1,
        "Number of alternative transcripts to list, found by beam search.",
        at_least=1,
        at_most=100,
        needs=Needs("--output_format=jsonl", lambda c: c.output_format == "jsonl"),
    )

    def _check(self) -> None:
        require_encoding(self.text_encoding)
        if self.channel and not re.fullmatch("each|[0-9]{1,4}", self.channel):
            raise UserError(
                f"--channel={self.channel} is not known: give each, or a number from 0."
            )
        if self.channel == "each" and (self.speakers or self.n_best > 1):
            other = "speakers" if self.speakers else "n_best"
            raise UserError(f"--channel=each cannot go with --{other}: drop one of them.")
        if self.fill_untranscribed:
            if not self.output_dir:
                raise UserError(
                    "--fill_untranscribed writes copies: give an --output_dir outside the corpus."
                )
            if "output_format" not in given_settings(self):
                object.__setattr__(self, "output_format", "eaf")
            elif self.output_format not in ("eaf", "textgrid"):
                raise UserError(
                    f"--fill_untranscribed writes tiers: drop --output_format={self.output_format}."
                )

    @property
    def writes_lines(self) -> bool:
        return self.output_format in ("text", "jsonl")

    @property
    def one_channel(self) -> int | None:
        return int(self.channel) if self.channel and self.channel != "each" else None
