"""Settings for dividing a corpus into train, dev and test sets."""

import os
from dataclasses import dataclass

from deepspeech_tf.config.corpus import TranscriptConfig
from deepspeech_tf.config.settings import setting
from deepspeech_tf.errors import UserError
from deepspeech_tf.outputs import Output

SETS = ("train", "dev", "test", "unused")
REPORT_FILE = "split_report.json"


@dataclass(frozen=True, kw_only=True)
class SplitConfig(TranscriptConfig):
    """Splitting."""

    files: tuple[str, ...] = setting(
        (), "Corpora to divide, taken together: manifests or folders.", required=True, is_path=True
    )
    output_dir: str = setting(
        "", "Folder for train.jsonl, dev.jsonl and test.jsonl.", required=True, is_path=True
    )
    dev_share: float = setting(0.1, "Fraction of the audio for the dev set.", at_least=0, below=1)
    test_share: float = setting(0.1, "Fraction of the audio for the test set.", at_least=0, below=1)
    train_hours: float | None = setting(
        None, "Keep a random subset of the training set, of at most so many hours.", above=0
    )
    random_seed: int = setting(1, "Seed of the division.", at_least=0, below=2**31)

    @property
    def outputs(self) -> list[Output]:
        names = [*(f"{name}.jsonl" for name in SETS), REPORT_FILE]
        return [Output("output_dir", os.path.join(self.output_dir, name)) for name in names]

    def _check(self) -> None:
        if self.dev_share + self.test_share >= 1:
            raise UserError("--dev_share and --test_share leave nothing to train on: lower them.")
