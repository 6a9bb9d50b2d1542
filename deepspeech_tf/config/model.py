"""Settings of the text and the features. They are stored with every checkpoint and export."""

from dataclasses import dataclass
from typing import Any, Self

from deepspeech_tf.config.settings import Needs, Settings, known_fields, setting
from deepspeech_tf.errors import UserError

OWN_MODEL = Needs("a model of your own, in place of --pretrained", lambda c: not c.pretrained)


@dataclass(frozen=True, kw_only=True)
class SpellingConfig(Settings):
    """Text."""

    text_casing: str | None = setting(
        None,
        "How transcripts are cased: turkish lowers I to ı and İ to i, as Turkish and Azeri do. "
        "Without it they follow the alphabet file, or else are lower-cased.",
        choices=("lower", "turkish", "keep"),
    )
    kept_punctuation: str = setting(
        "",
        "Punctuation that your language spells with, kept instead of turned into spaces. What the "
        "alphabet file lists is kept too.",
    )
    transcript_tags: str | None = setting(
        None,
        "Whether tags such as [noise] and <unk> are removed, as they are in a new run, or read as "
        "text.",
        choices=("remove", "read"),
    )
    replacements_path: str | None = setting(
        None,
        "File with a spelling and its replacement on each line. The model stores its content.",
        is_path=True,
    )


@dataclass(frozen=True, kw_only=True)
class TextConfig:
    """The normaliser's settings, once the flags above and the files that they name are read."""

    text_casing: str = "lower"
    kept_punctuation: str = ""
    transcript_tags: str = "remove"
    cased_letters: str = ""
    """The letters of an alphabet that has capitals. Each letter takes the case listed here."""
    replacements: tuple[tuple[str, str], ...] = ()

    def as_flags(self) -> dict[str, Any]:
        return {
            "text_casing": None if self.cased_letters else self.text_casing,
            "kept_punctuation": self.kept_punctuation,
            "transcript_tags": self.transcript_tags,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        pairs = tuple(map(tuple, saved["replacements"]))
        config = cls(**{**known_fields(saved, cls), "replacements": pairs})
        SpellingConfig(**config.as_flags())  # Refuses a value that this release does not know.
        return config


@dataclass(frozen=True, kw_only=True)
class FeatureConfig(Settings):
    """Features."""

    _needs = OWN_MODEL

    audio_sample_rate: int = setting(
        16000, "Rate in Hz that all audio is resampled to.", at_least=4000, at_most=96000
    )
    features: str = setting(
        "log_mel", "What the model hears.", choices=("log_mel", "spectrogram", "mfcc")
    )
    feature_win_len: int = setting(25, "Feature window in milliseconds.", at_least=5, at_most=200)
    feature_win_step: int = setting(10, "Milliseconds between windows.", at_least=1, at_most=100)
    mel_bins: int = setting(
        40,
        "Number of mel filters.",
        at_least=2,
        at_most=256,
        needs=Needs("--features=log_mel or mfcc", lambda c: c.features != "spectrogram"),
    )
    mfcc_coefficients: int = setting(
        26,
        "Number of cepstral coefficients.",
        at_least=1,
        needs=Needs("--features=mfcc", lambda c: c.features == "mfcc"),
    )
    feature_normalization: str = setting(
        "utterance",
        "Remove each feature's mean over the utterance, or over the past 300 windows, which "
        "allows streaming.",
        choices=("utterance", "causal"),
    )

    def _check(self) -> None:
        if self.feature_win_step > self.feature_win_len:
            raise UserError("--feature_win_step exceeds --feature_win_len: lower it.")
        if self.features == "mfcc" and self.mfcc_coefficients > self.mel_bins:
            raise UserError("--mfcc_coefficients exceeds --mel_bins: lower it.")

    @property
    def window_samples(self) -> int:
        return self.audio_sample_rate * self.feature_win_len // 1000

    @property
    def hop_samples(self) -> int:
        return self.audio_sample_rate * self.feature_win_step // 1000

    @property
    def feature_size(self) -> int:
        if self.features == "spectrogram":
            return self.window_samples // 2 + 1
        return self.mfcc_coefficients if self.features == "mfcc" else self.mel_bins
