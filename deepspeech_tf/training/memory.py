"""What tuning a pretrained encoder takes of each device's memory, and how to take less."""

import logging

from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.training.settings import TrainConfig

log = logging.getLogger(__name__)

# CUDA's own and the smallest batch's, and then what pretrained_gpu's longest clips take.
_LEAST_SPARE_BYTES, _RECIPE_SPARE_BYTES = 1e9, 3e9
_SMALLER_BATCH = (
    "--accumulation_steps, lower --batch_size, --batch_seconds, --dev_batch_size or "
    "--max_duration, or use --precision=mixed_float16"
)


def memory_cure(config: TrainConfig) -> str:
    if not (config.pretrained and config.tune_encoder):
        return f"Raise {_SMALLER_BATCH}."
    return (
        "Tune fewer layers: raise --frozen_layers, or drop the top ones with --pretrained_layers. "
        f"If the weights leave room, raise {_SMALLER_BATCH} and --recompute_activations."
    )


def tuning_bytes(
    model: EncoderConfig, config: TrainConfig, replicas: int, frozen_layers: int | None = None
) -> int:
    """Of the pretrained layers' weights, optimizer and gradients. Activations come on top."""
    if not isinstance(model, PretrainedEncoderConfig) or model.is_cached:
        return 0
    frozen = config.frozen_layers if frozen_layers is None else frozen_layers
    tuned = max(model.pretrained_depth - max(frozen - 1, 0), 0)  # The stem counts as a layer.
    # Adding up the parts of a batch, or those of the replicas, holds more copies of the gradient.
    gradients = min(1 + 2 * (config.accumulation_steps > 1) + 2 * (replicas > 1), 4)
    averages = 1 + (config.optimizer in ("adam", "adamw")) + bool(config.ema_decay)
    layers = model.pretrained_depth + tuned * (gradients + averages)
    return 4 * model.architecture.layer_parameters * layers


def has_room_to_tune(
    model: EncoderConfig,
    config: TrainConfig,
    replicas: int,
    memory: int | None,
    frozen_layers: int | None = None,
) -> bool:
    need = tuning_bytes(model, config, replicas, frozen_layers) + _RECIPE_SPARE_BYTES
    return memory is None or need <= memory


def require_room(
    model: EncoderConfig, config: TrainConfig, replicas: int, memory: int | None
) -> None:
    """Say what tuning takes, and refuse if a GPU of `memory` bytes cannot hold it."""
    if not (need := tuning_bytes(model, config, replicas)):
        return
    takes = f"Tuning takes {need / 1e9:.1f} GB of each device's memory before activations"
    if memory is None or has_room_to_tune(model, config, replicas, memory):
        log.info("%s.", takes)
        return
    depth, cures = model.pretrained_depth, []
    for frozen in range(config.frozen_layers + 1, depth + 1):
        if has_room_to_tune(model, config, replicas, memory, frozen):
            cures.append(f"tune only the top layers with --frozen_layers={frozen}")
            break
    per_layer = tuning_bytes(model, config, replicas, 0) / depth
    if (kept := int((memory - _RECIPE_SPARE_BYTES) / per_layer)) > 0:
        cures.append(f"drop the top layers with --pretrained_layers={kept}")
    cure = ", or ".join([*cures, "leave the encoder frozen with --flagfile=pretrained_cpu"])
    message = f"{takes}, and a GPU here has {memory / 1e9:.1f} GB. To take less, {cure}."
    if need + _LEAST_SPARE_BYTES > memory:
        raise UserError(message)
    log.warning("%s", message)
