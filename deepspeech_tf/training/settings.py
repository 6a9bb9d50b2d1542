"""The settings of `train`."""

import os
from dataclasses import dataclass

from deepspeech_tf.artifacts.run_folder import CONFIG_FILE
from deepspeech_tf.cluster.settings import DeviceConfig
from deepspeech_tf.data.settings import CorpusConfig
from deepspeech_tf.encoders import EncoderFlags
from deepspeech_tf.encoders.pretrained.shape import EncoderCacheConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.augmentation import AugmentationConfig
from deepspeech_tf.model.settings import TUNED, LayerConfig
from deepspeech_tf.settings import Needs, Settings, setting

DEFAULT_EPOCHS = 40
DEFAULT_MIN_STEPS = 1500
# Hosts may mount things in other places, and choose their GPUs in other ways.
PER_HOST = ("num_gpus", "gpu_ids", "cpu_replicas", "loader_processes", "worker_timeout")
_DEV = Needs("--dev_files", lambda c: c.dev_files)


def _optimizer(*names: str) -> Needs:
    return Needs(f"--optimizer={' or '.join(names)}", lambda c: c.optimizer in names)


def _schedule(*names: str) -> Needs:
    return Needs(f"--lr_schedule={' or '.join(names)}", lambda c: c.lr_schedule in names)


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Settings):
    """Optimisation."""

    optimizer: str = setting(
        "adamw", "The update rule.", choices=("adam", "adamw", "sgd", "novograd")
    )
    learning_rate: float = setting(0.003, "Learning rate after warm-up.", at_least=0)
    beta1: float = setting(
        0.9,
        "Decay of the gradient's running mean.",
        at_least=0,
        below=1,
        needs=_optimizer("adam", "adamw", "novograd"),
    )
    beta2: float = setting(
        0.98,
        "Decay of the gradient's running square.",
        at_least=0,
        below=1,
        needs=_optimizer("adam", "adamw", "novograd"),
    )
    epsilon: float = setting(
        1e-8,
        "Added to the update's divisor.",
        above=0,
        needs=_optimizer("adam", "adamw", "novograd"),
    )
    momentum: float = setting(0.9, "Momentum of SGD.", at_least=0, below=1, needs=_optimizer("sgd"))
    weight_decay: float = setting(
        0.05,
        "Decay of weight matrices, apart from the gradient and times the learning rate.",
        at_least=0,
        needs=_optimizer("adamw", "novograd"),
    )
    l2_weight: float = setting(
        0.0, "Add this times half the squared norm of the weight matrices to the loss.", at_least=0
    )
    max_grad_norm: float = setting(
        5.0, "Clip the gradient to this global norm; 0 is off.", at_least=0
    )
    larc_eta: float = setting(0.0, "Trust coefficient of LARC; 0 is off.", at_least=0)
    larc_mode: str = setting(
        "clip",
        "Whether LARC only lowers each variable's rate, or scales it both ways.",
        choices=("clip", "scale"),
        needs=Needs("--larc_eta", lambda c: c.larc_eta),
    )
    ema_decay: float = setting(
        0.0,
        "Decay of a moving average of the weights, used for evaluation and export; 0 is off.",
        at_least=0,
        below=1,
    )
    warmup_steps: int = setting(100, "Steps over which the rate rises from 0.", at_least=0)
    head_only_steps: int = setting(
        0,
        "First steps, in which the encoder waits for its head. Its own warm-up follows them.",
        at_least=0,
        needs=TUNED,
    )
    encoder_lr_ratio: float = setting(
        0.1, "The encoder's learning rate, as a share of the head's.", above=0, needs=TUNED
    )
    lr_schedule: str = setting(
        "cosine",
        "How the learning rate falls after warm-up.",
        choices=("constant", "cosine", "polynomial", "exponential", "plateau"),
    )
    decay_steps: int | None = setting(
        None,
        "Step at which the decay ends. Default: the last.",
        at_least=1,
        needs=_schedule("cosine", "polynomial", "exponential"),
    )
    final_lr_ratio: float = setting(
        0.01,
        "The lowest learning rate, as a share of --learning_rate.",
        at_least=0,
        at_most=1,
        needs=_schedule("cosine", "polynomial", "exponential", "plateau"),
    )
    decay_power: float = setting(
        2.0, "Power of the polynomial decay.", above=0, needs=_schedule("polynomial")
    )
    plateau_patience: int = setting(
        3,
        "Dev evaluations without a new best before the rate falls.",
        at_least=1,
        needs=_schedule("plateau"),
    )
    plateau_reduction: float = setting(
        0.5, "What a plateau multiplies the rate by.", above=0, below=1, needs=_schedule("plateau")
    )

    def _check(self) -> None:
        if self.lr_schedule == "exponential" and not self.final_lr_ratio:
            raise UserError("--lr_schedule=exponential never reaches 0: raise --final_lr_ratio.")


@dataclass(frozen=True, kw_only=True)
class RunFiles(Settings):
    """Files."""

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


@dataclass(frozen=True, kw_only=True)
class RunConfig(Settings):
    """Run."""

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
        "layers, then convolutions, then the layers above them.",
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
class TrainingFlags(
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
    """All that `train` and `build` share."""


@dataclass(frozen=True, kw_only=True)
class TrainConfig(RunFiles, TrainingFlags):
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
        layers = len(self.conv_kernels) + self.depth
        if self.frozen_layers > layers and not self.pretrained:
            raise UserError(f"--frozen_layers is out of range: this model has {layers} layers.")

    @property
    def caches_states(self) -> bool:
        return bool(self.pretrained) and not self.tune_encoder

    @property
    def has_phoneme_head(self) -> bool:
        return self.has_convolutions and any(head.labels == "phonemes" for head in self.heads)
