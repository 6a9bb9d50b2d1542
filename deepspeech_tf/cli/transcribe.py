"""Turn audio of any length into text, word times, subtitles or tiers to correct."""

import io
import sys
from typing import cast

from deepspeech_tf.cli.command import Command, with_stored_decoder
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.settings import TranscribeConfig


def _transcribe(config: TranscribeConfig, inputs: list[str]) -> int:
    from deepspeech_tf.inference.transcribe_files import transcribe_files
    from deepspeech_tf.inference.transcribe_pipe import transcribe_pipe

    if not inputs:
        raise UserError("Name audio files or folders after the flags, or - for raw standard input.")
    if "-" not in inputs:
        for flag in ("stdin_sample_rate", "pause_seconds"):
            if getattr(config, flag):
                raise UserError(f"--{flag} has no effect without the input -: drop it.")
        return 1 if transcribe_files(config, inputs) else 0
    if len(inputs) > 1 or config.output_dir or config.overwrite:
        raise UserError("The input - goes alone, and to standard output: drop the rest.")
    for flag in ("channel", "audio_track", "speakers"):
        if getattr(config, flag) is not None:
            raise UserError(f"--{flag} needs a file, and not the input -: drop it.")
    if sys.stdin is None or sys.stdin.isatty():
        raise UserError("The input - reads raw audio from a pipe, and there is none: add one.")
    transcribe_pipe(config, cast(io.BufferedIOBase, sys.stdin.buffer))
    return 0


COMMAND = Command(
    "transcribe",
    __doc__,
    TranscribeConfig,
    _transcribe,
    arguments="FILE_OR_FOLDER... | -",
    build_config=with_stored_decoder(TranscribeConfig),
)

if __name__ == "__main__":
    COMMAND.main()
