"""Settings for reading a corpus and deciding which of its rows can be trained on."""

import io
from dataclasses import dataclass

from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import Settings, setting, settings_of
from deepspeech_tf.storage.outputs import Output, require_safe_outputs
from deepspeech_tf.text.settings import SpellingConfig

MAX_CLIP_SECONDS = 3600.0


def require_encoding(name: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name or "utf-8")
    except (LookupError, ValueError):
        raise UserError(
            f"--text_encoding={name} is not an encoding: give one that Python "
            "knows, such as cp1252, latin-1 or shift_jis."
        ) from None


@dataclass(frozen=True, kw_only=True)
class ReadingConfig(Settings):
    """Reading corpora."""

    text_column: str | None = setting(
        None, "The manifest column that holds the transcript, where its name does not tell."
    )
    audio_column: str | None = setting(
        None, "The manifest column that holds the audio's path, where its name does not tell."
    )
    text_encoding: str | None = setting(
        None, "Encoding of manifests and transcripts that are not Unicode, such as cp1252."
    )
    tier: tuple[str, ...] = setting(
        (), "The ELAN or TextGrid tiers that hold the speech, by name or by a pattern such as tx@*."
    )
    transcript_suffix: str | None = setting(
        None, "Which transcripts of a folder to read, such as .srt, where a recording has several."
    )
    time_unit: str | None = setting(
        None,
        "Unit of start and end times, where neither their column's name nor their form tells.",
        choices=("seconds", "milliseconds", "samples"),
    )

    @property
    def needs_text(self) -> bool:
        """If not, a recording with no transcript is a row with no words, and not a rejection."""
        return True

    @property
    def outputs(self) -> list[Output]:
        """Every file that the command writes."""
        flags = [each.name for each in settings_of(type(self)) if each.rule.is_output]
        return [Output(flag, path) for flag in flags if (path := getattr(self, flag))]

    def _check(self) -> None:
        paths = [each for each in settings_of(type(self)) if each.rule.is_path]
        inputs = {each.name: getattr(self, each.name) for each in paths if not each.rule.is_output}
        require_safe_outputs(self.outputs, inputs)
        require_encoding(self.text_encoding)


@dataclass(frozen=True, kw_only=True)
class TranscriptConfig(ReadingConfig):
    """Reading corpora."""

    placeholders: tuple[str, ...] = setting(
        ("[*]", "{*}", "<*>", "((*))", "xxx", "xxxx", "???"),
        "What stands for speech that was not written down, with * for any text. A row that holds "
        "one is left out. One in [ ], { } or < >, or with no letter, counts only if the row has "
        "no other words.",
    )


@dataclass(frozen=True, kw_only=True)
class ScreeningConfig(Settings):
    """Rows to train on."""

    alphabet_config_path: str | None = setting(
        None,
        "File with one label a line. Without it the alphabet comes from the training text.",
        is_path=True,
    )
    subwords: int | None = setting(
        None,
        "Learn up to so many labels from the training text with SentencePiece, in place of one "
        "for each letter. Fewer frames a second are then enough.",
        at_least=2,
        at_most=50_000,
    )
    max_duration: float = setting(
        30.0, "Longest clip to train on, in seconds.", above=0, at_most=MAX_CLIP_SECONDS
    )
    max_rejected_share: float = setting(
        0.05,
        "Training does not start if a larger fraction of the rows is rejected; 1 always goes on.",
        at_least=0,
        at_most=1,
    )


@dataclass(frozen=True, kw_only=True)
class CorpusConfig(SpellingConfig, ScreeningConfig, TranscriptConfig):
    """All that decides which rows are trained on, beside the encoder."""
