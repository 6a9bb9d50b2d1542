"""Settings that say how a model learns. They may change between runs on one checkpoint."""

from dataclasses import dataclass

from deepspeech_tf.config.deep_speech_2 import RECURRENT_LAYERS
from deepspeech_tf.config.pretrained import TUNED
from deepspeech_tf.config.settings import Needs, Settings, setting
from deepspeech_tf.errors import UserError

_INITIALIZERS = ("glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "orthogonal")

_HEARS_AUDIO = Needs("--tune_encoder, if there is a --pretrained", lambda c: not c.caches_states)


def _optimizer(*names: str) -> Needs:
    return Needs(f"--optimizer={' or '.join(names)}", lambda c: c.optimizer in names)


def _schedule(*names: str) -> Needs:
    return Needs(f"--lr_schedule={' or '.join(names)}", lambda c: c.lr_schedule in names)


@dataclass(frozen=True, kw_only=True)
class LayerConfig(Settings):
    """Dropout and first weights."""

    dropout_rate: float = setting(
        0.2, "Share of each layer's outputs dropped.", at_least=0, below=1
    )
    encoder_dropout_rate: float = setting(
        0.0,
        "The same inside a pretrained encoder. wav2vec2 was pretrained with 0.1. Whisper had none, "
        "and 0.1 wipes out what it knows.",
        at_least=0,
        below=1,
        needs=TUNED,
    )
    weight_drop_rate: float = setting(
        0.0,
        "Share of the recurrent weights dropped each step (DropConnect).",
        at_least=0,
        below=1,
        needs=RECURRENT_LAYERS,
    )
    forget_bias: float = setting(
        1.0,
        "First value of the forget gate's bias.",
        needs=Needs("--rnn_type=lstm", lambda c: c.has_recurrent_layers and c.rnn_type == "lstm"),
    )
    input_initializer: str = setting(
        "glorot_uniform",
        "First input weights of the recurrent layers.",
        choices=_INITIALIZERS,
        needs=RECURRENT_LAYERS,
    )
    recurrent_initializer: str = setting(
        "orthogonal", "First state-to-state weights.", choices=_INITIALIZERS, needs=RECURRENT_LAYERS
    )
    output_bias: str = setting(
        "label_prior",
        "First bias of the CTC heads: the log of each label's share of the frames, which gets a "
        "model off the first plateau sooner, or zero.",
        choices=("label_prior", "zero"),
    )
    recompute_activations: bool = setting(
        False,
        "Run the encoder's layers again in the backward pass (gradient checkpointing): a third "
        "more work, and far less memory.",
        needs=TUNED,
    )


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
class AugmentationConfig(Settings):
    """Augmentation."""

    speed_perturbation: float = setting(
        0.1, "Play each clip up to this share faster or slower.", at_least=0, at_most=0.5
    )
    gain_db: float = setting(
        0.0,
        "Change each clip's level by up to this many decibels.",
        at_least=0,
        at_most=60,
        needs=_HEARS_AUDIO,
    )
    noise_dir: str | None = setting(
        None, "Folder of noise recordings to mix in.", is_path=True, needs=_HEARS_AUDIO
    )
    noise_probability: float = setting(
        0.5,
        "Share of clips that get noise.",
        above=0,
        at_most=1,
        needs=Needs("--noise_dir", lambda c: c.noise_dir),
    )
    noise_snr_db: tuple[float, ...] = setting(
        (5.0, 25.0),
        "Lowest and highest signal-to-noise ratio, in decibels.",
        at_least=-40,
        at_most=100,
        needs=Needs("--noise_dir", lambda c: c.noise_dir),
    )
    frequency_masks: int = setting(
        2, "SpecAugment: masked bands per clip.", at_least=0, at_most=100
    )
    frequency_mask_share: float = setting(
        0.15,
        "Widest band, as a share of the features.",
        above=0,
        at_most=1,
        needs=Needs("--frequency_masks", lambda c: c.frequency_masks),
    )
    time_masks_per_second: float = setting(
        1.0, "SpecAugment: masked spans per second of audio.", at_least=0, at_most=100
    )
    time_mask_ms: int = setting(
        100,
        "Longest span in milliseconds; never more than a fifth of the clip.",
        at_least=1,
        needs=Needs("--time_masks_per_second", lambda c: c.time_masks_per_second),
    )
    consistency_weight: float = setting(
        0.0,
        "CR-CTC: run each clip twice, with other masks and dropout, and add this times the "
        "divergence of the two outputs to the loss. It doubles a step's time and memory; 0 is off.",
        at_least=0,
        needs=Needs(
            "SpecAugment or --dropout_rate",
            lambda c: c.frequency_masks or c.time_masks_per_second or c.dropout_rate,
        ),
    )

    def _check(self) -> None:
        if len(self.noise_snr_db) != 2 or self.noise_snr_db[0] > self.noise_snr_db[1]:
            raise UserError("--noise_snr_db takes a lowest and a highest ratio, as in 5,25.")
