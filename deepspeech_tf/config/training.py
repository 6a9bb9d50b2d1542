"""Settings of a training run."""

import os
from dataclasses import dataclass

from deepspeech_tf.config.corpus import CorpusConfig
from deepspeech_tf.config.encoder_flags import EncoderFlags
from deepspeech_tf.config.pretrained import TUNED, EncoderCacheConfig
from deepspeech_tf.config.recipe import AugmentationConfig, LayerConfig, OptimizerConfig
from deepspeech_tf.config.settings import Needs, Settings, setting
from deepspeech_tf.errors import UserError

DEFAULT_EPOCHS = 40
DEFAULT_MIN_STEPS = 1500
CONFIG_FILE = "config.json"
# Hosts may mount things in other places, and choose their GPUs in other ways.
PER_HOST = ("num_gpus", "gpu_ids", "cpu_replicas", "loader_processes", "worker_timeout")
_DEV = Needs("--dev_files", lambda c: c.dev_files)


@dataclass(frozen=True, kw_only=True)
class RunConfig(Settings):
    """Run."""

    train_files: tuple[str, ...] = setting(
        (), "Corpora to train on. Required, except to resume a run.", is_path=True
    )
    dev_files: tuple[str, ...] = setting(
        (), "Corpora that choose the best checkpoint. Without them it is the latest.", is_path=True
    )
    checkpoint_dir: str = setting(
        "",
        "Folder for checkpoints and logs. A run found there resumes, with its own settings.",
        required=True,
        is_path=True,
    )
    epochs: int | None = setting(
        None,
        f"Total passes over the corpus. With no total given: {DEFAULT_EPOCHS} epochs or "
        f"{DEFAULT_MIN_STEPS:,} steps, whichever is more.",
        at_least=1,
        replaces="max_steps",
    )
    max_steps: int | None = setting(
        None, "Total updates, instead of --epochs.", at_least=1, replaces="epochs"
    )
    batch_size: int = setting(
        16,
        "Utterances per update, over all devices together.",
        at_least=1,
        at_most=65536,
        replaces="batch_seconds",
    )
    batch_seconds: float | None = setting(
        None,
        "Most seconds of padded audio per update, over all devices together, instead of "
        "--batch_size. Short clips then come many at a time, and long ones few.",
        above=0,
        at_most=100_000,
        replaces="batch_size",
    )
    random_seed: int = setting(
        1, "Seed of the weights, batch order, augmentation and dropout.", at_least=0, below=2**31
    )
    deterministic: bool = setting(False, "Use only kernels that repeat bit for bit. May be slower.")
    init_from: str | None = setting(
        None,
        "Another run's checkpoint folder. Its weights are the first, and its model, text, "
        "optimisation and augmentation settings the defaults.",
        is_path=True,
    )
    frozen_layers: int = setting(
        0,
        "Layers that stay as loaded, counted from the input: a tuned encoder's stem and "
        "layers, then convolutions, then recurrent or Conformer layers.",
        at_least=0,
        needs=Needs("--init_from or --tune_encoder", lambda c: c.init_from or TUNED.holds(c)),
    )
    lexicon_path: str | None = setting(
        None,
        "CMU-style pronunciation lexicon that labels the phoneme heads.",
        is_path=True,
        needs=Needs("a phonemes head in --extra_heads", lambda c: c.has_phoneme_head),
    )
    extra_head_weights: tuple[float, ...] = setting(
        (0.3,),
        "Loss weight of each extra head, or one for all. The transcript's head weighs 1.",
        above=0,
        needs=Needs("--extra_heads", lambda c: c.extra_heads),
    )


@dataclass(frozen=True, kw_only=True)
class DeviceConfig(Settings):
    """Devices."""

    num_gpus: int | None = setting(
        None,
        "GPUs to use on this host; 0 is the CPU. Default: all.",
        at_least=0,
        replaces="gpu_ids",
    )
    gpu_ids: tuple[int, ...] = setting(
        (), "Which GPUs to use on this host, from 0.", at_least=0, replaces="num_gpus"
    )
    cpu_replicas: int | None = setting(
        None, "Train on this many logical CPUs and no GPU.", at_least=1, at_most=64
    )
    precision: str = setting(
        "float32",
        "Number type of the encoder's products and convolutions while training.",
        choices=("float32", "mixed_float16", "mixed_bfloat16"),
    )
    accumulation_steps: int = setting(
        1, "Split each batch into this many parts, to save memory.", at_least=1
    )
    loader_processes: int = setting(
        0,
        "Processes on each host that decode and augment audio, for more GPUs than one process can "
        "feed. With 0, the trainer's own threads do it. The batches are the same either way.",
        at_least=0,
        at_most=256,
    )
    ctc_form: str = setting(
        "auto",
        "Which form of tf.nn.ctc_loss runs. They agree; auto takes the fastest.",
        choices=("auto", "sparse", "dense", "dense_unique"),
    )
    worker_port: int = setting(
        29500, "First port that workers under Slurm listen on.", at_least=1024, at_most=65000
    )
    worker_timeout: float = setting(
        300.0,
        "With several workers: seconds without progress before a worker gives up and exits.",
        at_least=1,
    )

    def _check(self) -> None:
        if self.num_gpus is not None and self.gpu_ids:
            raise UserError("--num_gpus and --gpu_ids set the same thing: give only one.")
        if self.cpu_replicas and (self.num_gpus or self.gpu_ids):
            raise UserError(
                "--cpu_replicas uses no GPU: drop it, or drop --num_gpus and --gpu_ids."
            )
        if len(set(self.gpu_ids)) < len(self.gpu_ids):
            raise UserError("--gpu_ids names a GPU twice: remove one.")


@dataclass(frozen=True, kw_only=True)
class WatchingConfig(Settings):
    """Checkpoints, evaluation and logs."""

    checkpoint_steps: int = setting(1000, "Steps between checkpoints.", at_least=1)
    checkpoint_secs: float = setting(180.0, "Most seconds between checkpoints.", above=0)
    max_to_keep: int = setting(3, "Latest checkpoints to keep, beside the best.", at_least=1)
    eval_steps: int | None = setting(
        None, "Steps between dev evaluations. Default: each epoch.", at_least=1, needs=_DEV
    )
    dev_batch_size: int | None = setting(
        None, "Utterances per dev batch. Default: as many as fit training.", at_least=1, needs=_DEV
    )
    best_metric: str = setting(
        "wer",
        "The dev figure that chooses the best checkpoint, plateaus and early stopping. "
        "Use cer for scripts without spaces.",
        choices=("wer", "cer", "loss"),
        needs=_DEV,
    )
    early_stop_patience: int | None = setting(
        None, "Stop after this many dev evaluations without a new best.", at_least=1, needs=_DEV
    )
    log_steps: int = setting(10, "Steps between lines of metrics.jsonl.", at_least=1)
    summary_steps: int | None = setting(
        None, "Steps between TensorBoard scalars. Default: --log_steps.", at_least=1
    )
    sample_steps: int = setting(
        500, "Steps between sample transcripts in TensorBoard; 0 is never.", at_least=0
    )
    histogram_steps: int = setting(
        0,
        "Steps between histograms, norms and LARC rates of each variable and gradient in "
        "TensorBoard; 0 is never.",
        at_least=0,
    )
    profile_steps: tuple[int, ...] = setting(
        (), "First and last step of a profiler trace for TensorBoard.", at_least=1
    )

    def _check(self) -> None:
        steps = self.profile_steps
        if steps and (len(steps) != 2 or steps[0] > steps[1]):
            raise UserError("--profile_steps takes a first and a last step, as in 20,25.")


@dataclass(frozen=True, kw_only=True)
class TrainConfig(
    RunConfig,
    DeviceConfig,
    WatchingConfig,
    OptimizerConfig,
    AugmentationConfig,
    LayerConfig,
    EncoderFlags,
    EncoderCacheConfig,
    CorpusConfig,
):
    """Everything that `train` takes. Each field is the flag of the same name."""

    def _check(self) -> None:
        if not self.train_files and not os.path.exists(f"{self.checkpoint_dir}/{CONFIG_FILE}"):
            raise UserError(
                f"--train_files is required, as {self.checkpoint_dir} holds no run to resume."
            )
        if self.epochs and self.max_steps:
            raise UserError("--epochs and --max_steps set the same thing: give only one.")
        if self.batch_seconds and self.batch_size != RunConfig.batch_size:
            raise UserError("--batch_size and --batch_seconds set the same thing: give only one.")
        if self.accumulation_steps > self.batch_size and not self.batch_seconds:
            raise UserError("--accumulation_steps exceeds --batch_size: lower it.")
        if not self.dev_files and self.lr_schedule == "plateau":
            raise UserError("--lr_schedule=plateau watches the dev set: add --dev_files.")
        if self.has_phoneme_head and not self.lexicon_path:
            raise UserError("A phonemes head in --extra_heads needs labels: add --lexicon_path.")
        if self.extra_heads and len(self.extra_head_weights) not in (1, len(self.extra_heads)):
            raise UserError("--extra_head_weights needs one weight, or one per --extra_heads.")
        layers = len(self.conv_kernels) + self.depth.layers
        if self.frozen_layers > layers and not self.pretrained:
            raise UserError(f"--frozen_layers is out of range: this model has {layers} layers.")

    @property
    def caches_states(self) -> bool:
        return bool(self.pretrained) and not self.tune_encoder

    @property
    def has_phoneme_head(self) -> bool:
        return self.has_convolutions and any(head.labels == "phonemes" for head in self.heads)
