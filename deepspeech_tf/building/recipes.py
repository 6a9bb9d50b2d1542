"""Choosing what to train from the hours of speech, the GPUs and the disk."""

import dataclasses
import itertools
import logging
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.sets import Sets, hours_of
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.splitting import manifest_of
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.flag_parsing import bundled_settings
from deepspeech_tf.loading import cached_states
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.model.settings import FULL_RATE_STRIDES, HALF_RATE_STRIDES
from deepspeech_tf.settings import settings_of
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.tokenizer import frames_needed
from deepspeech_tf.training.resolver import choose_encoder, run_config
from deepspeech_tf.training.settings import TrainConfig, TrainingFlags

log = logging.getLogger(__name__)

FROZEN, TUNED, CONFORMER = "pretrained_cpu", "pretrained_gpu", "conformer_large"
HOURS_FOR_CONFORMER, FROZEN_HOURS_ON_GPU = 500, 10
_MOST_LOST_TO_STRIDE = 0.01
# A small corpus has its dev evaluations, and so its patience, stretched to epochs of this length.
_FEWEST_STEPS_PER_ROUND = 40
_SPARE_BYTES = 1e9
_DECLARED = {each.name: each for each in settings_of(TrainConfig)}
# They say how to read the corpus, and a run reads the manifests that were made of it.
_OF_THE_CORPUS = {each.name for each in settings_of(ReadingConfig)} - {"text_encoding"}


@dataclasses.dataclass(frozen=True)
class Stage:
    """One training run. `flagfile` names its recipe, if it has one."""

    flagfile: str
    run: Path
    manifest: Path
    rows: Sequence[Utterance]
    chosen: dict[str, Any]
    """The settings of a new run, but for those that were `given`."""
    given: dict[str, Any]
    config: TrainConfig
    model: EncoderConfig


def choose_recipes(config: BuildConfig, hours: float, gpus: int) -> tuple[list[str], str]:
    """The flagfile of each stage, and why."""
    given = config.given()
    if config.init_from:
        return [""], "--init_from gives the model and its recipe"
    if config.is_from_scratch:
        is_conformer = config.encoder == "conformer"
        return ["conformer_small" if is_conformer else ""], "the flags ask for one"
    if "tune_encoder" in given:
        return [TUNED if config.tune_encoder else FROZEN], "the flags ask for it"
    if not gpus:
        return [FROZEN], "there is no GPU"
    if hours >= HOURS_FOR_CONFORMER and not config.pretrained:
        return [CONFORMER], f"there are GPUs and {HOURS_FOR_CONFORMER} hours or more"
    return [FROZEN, TUNED], "there is a GPU. The better of the two on the dev set is kept"


def plan_stages(
    config: BuildConfig, folder: BuildFolder, sets: Sets, flagfiles: Sequence[str]
) -> list[Stage]:
    """It fetches no more of a pretrained model than its description."""
    given = {k: v for k, v in config.given(TrainingFlags).items() if k not in _OF_THE_CORPUS}
    given["dev_files"] = (str(manifest_of("dev", folder.sets)),)
    stages: list[Stage] = []
    for number, flagfile in enumerate(flagfiles, 1):
        run = folder.run if number == len(flagfiles) else folder.work / "frozen-run"
        chosen = bundled_settings(TrainConfig, flagfile) if flagfile else {}
        if stages:
            chosen["init_from"] = str(stages[-1].run)
        is_half_rate = chosen.get("conv_strides") == HALF_RATE_STRIDES
        if is_half_rate and not {"conv_kernels", "subwords"} & given.keys():
            chosen["conv_strides"] = _strides(sets)
        manifest = manifest_of("train", folder.sets)
        files = {"train_files": (str(manifest),), "checkpoint_dir": str(run)}
        settled = _settled(overridden(chosen, given) | files, takes_source=not stages)
        model = choose_encoder(settled)

        rows = [row for row in sets["train"] if (row.duration or 0) <= settled.max_duration]
        if isinstance(model, PretrainedEncoderConfig) and model.is_cached:
            most_hours = FROZEN_HOURS_ON_GPU if len(flagfiles) > 1 else math.inf
            rows = _rows_to_cache(rows, sets["dev"], model, settled, most_hours)
            chosen |= _stretched(settled, hours_of(rows))
        if len(rows) < len(sets["train"]):
            manifest = folder.work / f"{run.name}.jsonl"
        files["train_files"] = (str(manifest),)
        settled = _settled(overridden(chosen, given) | files, takes_source=not stages)
        stages.append(Stage(flagfile, run, manifest, rows, chosen, given | files, settled, model))
    for name in config.given(TrainingFlags).keys() & given.keys():
        needs = [_DECLARED[name].unmet_need(stage.config) for stage in stages]
        if given[name] and needs[0] and all(needs):
            log.warning("--%s has no effect without %s.", name, needs[0].what)
    return stages


def overridden(chosen: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    replaced = {_DECLARED[name].rule.replaces for name, value in given.items() if value}
    return {name: value for name, value in chosen.items() if name not in replaced} | given


def _settled(settings: dict[str, Any], takes_source: bool) -> TrainConfig:
    """As a new run would have them. The run that a second stage starts from is yet to be made."""
    if not (takes_source and settings.get("init_from")):
        return TrainConfig(**settings)
    return run_config(**settings | {"checkpoint_dir": f"{settings['checkpoint_dir']}/new"})


def _strides(sets: Sets) -> tuple[str, ...]:
    """The Conformer's recipes give 25 frames a second, and fast speech needs 50."""
    rows = sets["train"]
    lost = sum(
        frames_needed(normalize(row.text, sets.text)) > 25 * (row.duration or 0) for row in rows
    )
    if lost <= _MOST_LOST_TO_STRIDE * len(rows):
        return HALF_RATE_STRIDES
    log.info("%d rows are too fast for 25 frames a second, so the model gets 50.", lost)
    return FULL_RATE_STRIDES


def _stretched(config: TrainConfig, hours: float) -> dict[str, Any]:
    """Minutes of speech need more epochs than hours do."""
    steps = _FEWEST_STEPS_PER_ROUND
    if not config.batch_seconds or 3600 * hours / config.batch_seconds >= steps:
        return {}
    total = {"max_steps": steps * config.epochs, "epochs": None} if config.epochs else {}
    return {"eval_steps": steps, **total}


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(filter(Path.exists, (path, *path.absolute().parents)))).free


def model_bytes(model: EncoderConfig) -> float:
    """Of its pretrained layers, as floats."""
    if not isinstance(model, PretrainedEncoderConfig):
        return 0.0
    return 4.0 * model.architecture.layer_parameters * model.pretrained_depth


def _rows_to_cache(
    rows: list[Utterance],
    dev: Sequence[Utterance],
    model: PretrainedEncoderConfig,
    config: TrainConfig,
    most_hours: float,
) -> list[Utterance]:
    """As many as the disk holds. Those that it holds already come first, so a build resumes."""
    root = cached_states.cache_root(config.encoder_cache_dir)
    rate = cached_states.bytes_per_second(model)
    # The download, the run and the export may need the same disk.
    room = (free_bytes(root) - 3 * model_bytes(model) - _SPARE_BYTES) / rate / 3600
    if hours_of(rows) <= min(room - hours_of(dev), most_hours):
        return rows
    is_cached = cached_states.seem_cached([*rows, *dev], model, config.encoder_cache_dir)
    room -= hours_of([*itertools.compress(dev, (not each for each in is_cached[len(rows) :]))])
    kept = []
    for index in sorted(range(len(rows)), key=lambda i: (not is_cached[i], rows[i].audio_hashes)):
        hours = hours_of([rows[index]])
        room, most_hours = room - hours * (not is_cached[index]), most_hours - hours
        if most_hours < 0 or (room < 0 and not is_cached[index]):
            break
        kept.append(index)
    if not kept:
        raise UserError(
            f"{root} has {free_bytes(root) / 1e9:.1f} GB free, which is too little for the model "
            f"and {3600 * rate / 1e9:.1f} GB for each hour of speech: free some, or choose another "
            "--encoder_cache_dir."
        )
    return [rows[index] for index in sorted(kept)]
