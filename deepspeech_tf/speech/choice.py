"""Which detector an export stores, and which one a command uses."""

import logging
from pathlib import Path

from deepspeech_tf.errors import UserError
from deepspeech_tf.speech import pyannote
from deepspeech_tf.speech.activity import SpeechDetector
from deepspeech_tf.speech.level import LevelDetector

log = logging.getLogger(__name__)

BY_LEVEL = "give --speech_detector=level"


def detector_to_store(name: str | None) -> Path | None:
    """The file for a new export. Unless it was asked for by `name`, an export can do without."""
    try:
        return None if name == "level" else pyannote.fetch()
    except UserError as error:
        if name:
            raise _not_fetched(BY_LEVEL) from error
        log.warning(
            "pyannote's speech detector cannot be downloaded, so this export will find speech by "
            "level, and transcribe music and noise too. Export again with a network, or give "
            "--speech_detector=level to do without."
        )
        return None


def open_detector(name: str | None, stored: Path | None, way_out: str = BY_LEVEL) -> SpeechDetector:
    """The detector of that `name`, or else the one that an export has `stored`.

    If it must be fetched and cannot be, the error gives the user the `way_out`.
    """
    if name == "level" or not (name or stored):
        return LevelDetector()
    try:
        model = stored or pyannote.fetch()
    except UserError as error:
        raise _not_fetched(way_out) from error
    return pyannote.PyannoteDetector(model)


def _not_fetched(way_out: str) -> UserError:
    return UserError(
        "pyannote's speech detector is needed, and cannot be downloaded from huggingface.co: check "
        f"the network and the free disk space, or {way_out}."
    )
