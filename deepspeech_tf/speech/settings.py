"""The choice of a speech detector."""

from dataclasses import dataclass

from deepspeech_tf.settings import Settings, setting

MAX_SPEAKERS = 10


@dataclass(frozen=True, kw_only=True)
class DetectorConfig(Settings):
    """Speech detection."""

    speech_detector: str | None = setting(
        None,
        "pyannote leaves out music and noise, and cuts where the speaker changes. level needs no "
        "download, and keeps singing and whispering. An export stores pyannote if it can be "
        "downloaded, and the other commands use what their export stores.",
        choices=("pyannote", "level"),
    )
