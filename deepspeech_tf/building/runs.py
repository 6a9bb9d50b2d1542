"""Training the stages of a build: each goes on where it can, and starts anew where it must."""

import logging
from typing import Any

from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.recipes import Stage, overridden
from deepspeech_tf.building.sets import Sets
from deepspeech_tf.cluster.settings import DeviceConfig
from deepspeech_tf.data.splitting import manifest_of
from deepspeech_tf.errors import CannotResume
from deepspeech_tf.settings import settings_of
from deepspeech_tf.storage.atomic import write_text
from deepspeech_tf.storage.cache import digest
from deepspeech_tf.storage.tables import write_json_lines
from deepspeech_tf.training.resolver import run_config
from deepspeech_tf.training.settings import RunFiles, WatchingConfig
from deepspeech_tf.training.train import TrainResult, train_as_configured

log = logging.getLogger(__name__)

_RECIPE_FILE = "recipe.digest"
# They say where and how a run goes, and not what it learns, so they may change as it resumes.
_CIRCUMSTANCES = {
    *(
        each.name
        for group in (RunFiles, DeviceConfig, WatchingConfig)
        for each in settings_of(group)
    ),
    *("encoder_cache_dir", "recompute_activations", "max_rejected_share", "deterministic"),
}


def train_stage(stage: Stage, sets: Sets, folder: BuildFolder) -> TrainResult:
    """A run that goes on keeps its stored recipe, whatever a later release would choose."""
    learnt = sorted(item for item in stage.given.items() if item[0] not in _CIRCUMSTANCES)
    recipe, stored = digest(stage.flagfile, learnt), stage.run / _RECIPE_FILE
    if checkpoints.checkpoint_paths(stage.run):
        if stored.is_file() and stored.read_text("ascii", "replace") != recipe:
            log.info("The recipe or its flags have changed, so training starts anew.")
        else:
            try:
                return _train(stage, stage.given, sets, folder)
            except CannotResume:
                log.info("The corpus or its spelling has changed, so training starts anew.")
        folder.set_aside(stage.run)
    write_text(stored, recipe)
    return _train(stage, overridden(stage.chosen, stage.given), sets, folder)


def _train(stage: Stage, settings: dict[str, Any], sets: Sets, folder: BuildFolder) -> TrainResult:
    if stage.manifest.parent != folder.sets:
        write_json_lines(stage.manifest, (row.to_json() for row in stage.rows))
    sets.hand_to(stage.run, stage.manifest, stage.rows)
    sets.hand_to(stage.run, manifest_of("dev", folder.sets), sets["dev"])
    result = train_as_configured(run_config(**settings))
    folder.share_frozen_weights(stage.run)
    return result
