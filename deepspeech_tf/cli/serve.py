"""Transcribe files and live audio for OpenAI's clients, and for a page in the browser."""

import os
from typing import NoReturn

from deepspeech_tf.cli.command import Command, with_stored_decoder
from deepspeech_tf.serving.settings import ServeConfig


def _serve(config: ServeConfig) -> NoReturn:
    from deepspeech_tf.serving.server import serve

    # An ordinary exit would wait for threads that are still inside the model.
    os._exit(128 + serve(config))


COMMAND = Command(
    "serve", __doc__, ServeConfig, _serve, build_config=with_stored_decoder(ServeConfig)
)

if __name__ == "__main__":
    COMMAND.main()
