"""What a build tells its user before it starts: the recipe, the download, the disk and the time."""

from collections.abc import Iterator, Sequence

from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.recipes import Stage, free_bytes, model_bytes
from deepspeech_tf.building.sets import Sets, hours_of
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.encoders.pretrained import published
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading import cached_states
from deepspeech_tf.startup import usable_cores
from deepspeech_tf.training.settings import DEFAULT_EPOCHS

# Rough paces of one recent core. A GPU is taken for so many cores, which nobody has measured.
_FROZEN_WEIGHT_FRAMES_PER_SECOND = 1.6e11
_SECONDS_OF_AUDIO_PER_SECOND = 200
_TUNING_COST, _CORES_PER_GPU, _SLOWEST = 8, 100, 3
_SMALL_MODEL_BYTES = 2e8


def in_words(hours: float) -> str:
    minutes = round(60 * hours)
    if minutes < 2:
        return f"{3600 * hours:.0f} seconds"
    return f"{minutes} minutes" if minutes < 100 else f"{hours:,.1f} hours"


def plan_lines(
    config: BuildConfig,
    folder: BuildFolder,
    sets: Sets,
    stages: Sequence[Stage],
    reason: str,
    gpus: int,
) -> Iterator[str]:
    """Raises UserError if the folder's disk is too small."""
    train, dev, test = (in_words(hours_of(sets[name])) for name in ("train", "dev", "test"))
    yield "The plan"
    yield f"  Speech    {train} to learn from, {dev} to choose by, and {test} to test on."
    recipes = ", then ".join(_recipe(stage, sets) for stage in stages)
    yield f"  Recipe    {recipes[0].upper()}{recipes[1:]}, because {reason}."
    yield f"  Download  {_download(stages[0])}"
    yield f"  Disk      {_disk(config, folder, sets, stages)}"
    cores = gpus * _CORES_PER_GPU or usable_cores()
    hours = sum(_core_hours(stage, sets) for stage in stages) / cores + 1 / 60
    yield (
        f"  Time      Between about {in_words(hours)} and {in_words(_SLOWEST * hours)}, less what "
        "is done already. If it stops, the same command goes on."
    )


def _recipe(stage: Stage, sets: Sets) -> str:
    model, what = stage.model, f"a {stage.model.name} model from scratch"
    if model.source:
        name = model.source.name
        what = (
            f"a small head on {name}, which stays frozen" if model.is_cached else f"tuning {name}"
        )
    elif stage.config.init_from:
        what = f"more training of a {model.name} model"
    what += f" ({stage.flagfile})" if stage.flagfile else ""
    if len(stage.rows) < len(sets["train"]):
        limit = "as many as fit" if model.is_cached else "the clips within --max_duration"
        what += f", on {in_words(hours_of(stage.rows))} ({limit})"
    return what


def _download(stage: Stage) -> str:
    source = stage.model.source
    size = published.reopen(source).download_size() if source and not stage.config.init_from else 0
    if not source or size == 0:
        return "Nothing."
    return f"{f'{size / 1e9:.1f} GB' if size else 'The weights'} of {source.name}, once."


def _disk(config: BuildConfig, folder: BuildFolder, sets: Sets, stages: Sequence[Stage]) -> str:
    # A tuned checkpoint also holds Adam's two averages, and the best is kept beside the latest.
    runs = [
        model_bytes(each.model) * (1 if each.model.is_cached else 3 * (each.config.max_to_keep + 2))
        + _SMALL_MODEL_BYTES
        for each in stages
    ]
    is_int8 = config.export_format == "onnx" and config.quantize
    size = sum(runs) + model_bytes(stages[-1].model) / (4 if is_int8 else 1)
    text, free = f"{size / 1e9:.1f} GB in {folder.root}", free_bytes(folder.root)
    if size > free and not checkpoints.checkpoint_paths(stages[0].run):
        raise UserError(
            f"The build needs about {text}, which has {free / 1e9:.1f} GB free: free some, or "
            "choose another --output_dir."
        )
    first = stages[0]
    if isinstance(first.model, PretrainedEncoderConfig) and first.model.is_cached:
        seconds = 3600 * (hours_of(first.rows) + hours_of(sets["dev"]))
        states = seconds * cached_states.bytes_per_second(first.model)
        text += (
            f", and {states / 1e9:.1f} GB in {cached_states.cache_root(config.encoder_cache_dir)}"
        )
    return f"About {text}."


def _core_hours(stage: Stage, sets: Sets) -> float:
    config, hours = stage.config, hours_of(stage.rows)
    heard = hours * (config.epochs or DEFAULT_EPOCHS)
    if config.max_steps:
        seconds = config.batch_seconds or config.batch_size * 3600 * hours / len(stage.rows)
        heard = config.max_steps * seconds / 3600
    heard /= 2 if config.early_stop_patience else 1
    one_pass = model_bytes(stage.model) / 4 * 50 / _FROZEN_WEIGHT_FRAMES_PER_SECOND
    passes = hours if stage.model.is_cached else _TUNING_COST * heard
    passes += hours_of(sets["dev"]) + hours_of(sets["test"])
    return one_pass * passes + heard / _SECONDS_OF_AUDIO_PER_SECOND
