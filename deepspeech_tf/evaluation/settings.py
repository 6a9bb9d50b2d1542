"""Settings for scoring a model against known transcripts."""

from dataclasses import dataclass

from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.decoding.settings import DecoderConfig, SearchConfig
from deepspeech_tf.encoders.pretrained.shape import EncoderCacheConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import setting


@dataclass(frozen=True, kw_only=True)
class ScoringConfig(EncoderCacheConfig):
    """Acoustic model."""

    checkpoint_dir: str = setting(
        "",
        "The folder that train wrote. Its best checkpoint is used.",
        is_path=True,
        replaces="export_dir",
    )
    export_dir: str = setting(
        "",
        "Use this export, of either format, in place of a checkpoint.",
        is_path=True,
        replaces="checkpoint_dir",
    )
    batch_size: int = setting(
        16, "Utterances that go through the model at once. Results do not depend on it.", at_least=1
    )

    def _check(self) -> None:
        if not (self.checkpoint_dir or self.export_dir):
            raise UserError("--checkpoint_dir is required, or --export_dir to use an export.")
        if self.checkpoint_dir and self.export_dir:
            raise UserError("--checkpoint_dir and --export_dir each name a model: give only one.")


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(ScoringConfig, DecoderConfig, TranscriptConfig):
    """Evaluation."""

    test_files: tuple[str, ...] = setting(
        (), "Corpora to score, as one set.", required=True, is_path=True
    )
    report_file: str | None = setting(None, "Write every figure here, as JSON.", is_output=True)
    test_output_file: str | None = setting(
        None, "Write each utterance's reference and hypothesis here, as CSV.", is_output=True
    )
    html_file: str | None = setting(
        None, "Write a page with the figures and the worst utterances' audio here.", is_output=True
    )
    compare_with: str | None = setting(
        None,
        "Another run's --test_output_file. Gives the paired difference with its interval, and the "
        "utterances that changed most.",
        is_path=True,
    )
    report_count: int = setting(
        10, "How many utterances and confusions to show in each list.", at_least=0, at_most=200
    )


@dataclass(frozen=True, kw_only=True)
class TuneLmConfig(ScoringConfig, SearchConfig, TranscriptConfig):
    """Tuning."""

    dev_files: tuple[str, ...] = setting(
        (),
        "Corpora to tune on. Keep them out of the language model's text, and never use test data.",
        required=True,
        is_path=True,
    )
    lm_path: str = setting("", "KenLM language model, ARPA or binary.", required=True, is_path=True)
    output_file: str | None = setting(
        None, "Write the decoder flags here, for --flagfile. They are printed too.", is_output=True
    )
    tune_for: str = setting(
        "auto",
        "The error rate to minimise, or both: the sum of word and character errors. auto follows "
        "the language model's units.",
        choices=("auto", "wer", "cer", "both"),
    )
    max_dev_minutes: float = setting(
        30.0, "Tune on a random sample of this much audio, if there is more.", above=0
    )

    def _check(self) -> None:
        if any(len(text.splitlines()) > 1 for text in (self.lm_path, *self.hot_words)):
            raise UserError("--lm_path or --hot_words holds a line break: a flagfile cannot.")
