"""The text flags, and the normaliser's settings that a model stores."""

from dataclasses import dataclass
from typing import Any, Self

from deepspeech_tf.settings import Settings, known_fields, setting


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
