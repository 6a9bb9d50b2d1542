"""Settings for reading a corpus and deciding which of its rows can be trained on."""

from dataclasses import dataclass

from deepspeech_tf.config.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class ReadingConfig(Settings):
    """Reading corpora."""

    text_column: str | None = setting(None, "The manifest column that holds the transcript.")


@dataclass(frozen=True, kw_only=True)
class ScreeningConfig(Settings):
    """Rows to train on."""

    alphabet_config_path: str | None = setting(
        None,
        "File with one label a line. Without it the alphabet comes from the training text.",
        is_path=True,
    )
    max_duration: float = setting(30.0, "Longest clip to train on, in seconds.", above=0)
