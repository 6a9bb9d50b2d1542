"""The settings of `segment`."""

import os
from dataclasses import dataclass

from deepspeech_tf.data.settings import MAX_CLIP_SECONDS, ReadingConfig
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.settings import ExportedModelConfig
from deepspeech_tf.settings import given_settings, setting
from deepspeech_tf.storage.outputs import Output


@dataclass(frozen=True, kw_only=True)
class SegmentConfig(ExportedModelConfig, DecoderConfig, ReadingConfig):
    """Segmenting."""

    files: tuple[str, ...] = setting(
        (),
        "Corpora, audio files or folders of recordings, with transcripts or without.",
        required=True,
        is_path=True,
    )
    output_file: str = setting(
        "",
        "The manifest to write. The list of what was dropped, and the progress, go beside it.",
        required=True,
        is_output=True,
    )
    min_score: float | None = setting(
        None,
        "Drop rows that score lower. A score is the model's mean probability for the row's "
        "letters, from 0 to 1. Unless given, rows far below the median are dropped.",
        at_least=0,
        at_most=1,
    )
    max_duration: float = setting(
        20.0, "Longest row, in seconds.", at_least=1, at_most=MAX_CLIP_SECONDS
    )
    speech_only: bool = setting(
        True,
        "Drop music and noise, for which audio with no transcript needs pyannote. Turn it off to "
        "keep singing or whispering.",
    )

    def _check(self) -> None:
        if "speech_only" in given_settings(self) and self.speech_detector == (
            "level" if self.speech_only else "pyannote"
        ):
            raise UserError(
                "pyannote always drops music and noise, and level never does: drop "
                "--speech_detector or --[no]speech_only."
            )

    @property
    def needs_text(self) -> bool:
        return False

    @property
    def dropped_file(self) -> str:
        return f"{os.path.splitext(self.output_file)[0]}.dropped.csv"

    @property
    def progress_dir(self) -> str:
        return f"{self.output_file}.progress"

    @property
    def outputs(self) -> list[Output]:
        files = self.output_file, self.dropped_file
        return [Output("output_file", file) for file in files]
