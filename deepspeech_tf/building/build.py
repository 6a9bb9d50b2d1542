"""The stages of `build`, in order. Each finds its own finished work, so a restart goes on."""

import logging
import shutil
from pathlib import Path

from deepspeech_tf.acoustic import BestCheckpoint, Export
from deepspeech_tf.artifacts import export_folder
from deepspeech_tf.building.decoder import choose_decoder, identity_of, require_text
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.plan import plan_lines
from deepspeech_tf.building.recipes import Stage, choose_recipes, plan_stages
from deepspeech_tf.building.report import BuildResult, misfits, write_reports
from deepspeech_tf.building.runs import train_stage
from deepspeech_tf.building.scoring import Evaluator, verdict
from deepspeech_tf.building.sets import Sets, hours_of, make_sets
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.cluster.settings import DeviceConfig
from deepspeech_tf.data.corpus import require_existing
from deepspeech_tf.data.screening import Corpus
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.encoders import EncoderFlags
from deepspeech_tf.errors import UserError
from deepspeech_tf.exporting.export import export, publish_as_next_version
from deepspeech_tf.settings import part
from deepspeech_tf.speech.choice import detector_to_store
from deepspeech_tf.startup import (
    import_tensorflow_quietly,
    release_freed_memory,
    require_tensorflow,
)
from deepspeech_tf.storage.atomic import explain_write_errors, write_text
from deepspeech_tf.storage.cache import digest
from deepspeech_tf.training.memory import has_room_to_tune

log = logging.getLogger(__name__)

_MADE_FROM, _ASKED_FOR = "assets.extra/build.digest", "assets.extra/request.digest"


def build(config: BuildConfig) -> BuildResult:
    """Make the best model of `config.files`, going on from whatever `output_dir` holds.

    Raises TrainingStopped, after saving, on SIGTERM or SIGINT during training.
    """
    require_tensorflow()
    for path in config.files:  # Before the folder is made.
        require_existing(path)
    folder = BuildFolder(Path(config.output_dir))
    with folder.claimed(config):
        try:
            return _build(config, folder)
        except KeyboardInterrupt:
            log.info("Stopped. Run the same command to go on.")
            raise


def _build(config: BuildConfig, folder: BuildFolder) -> BuildResult:
    _start_stage(1, "Checking the corpus and dividing it")
    require_text(config, folder)
    sets, gpus = make_sets(config, folder), count_gpus(config)
    detector = "pyannote" if detector_to_store(config.speech_detector) else "level"
    stages, reason = _choose_stages(config, folder, sets, gpus)
    log.info("\n%s", "\n".join(plan_lines(config, folder, sets, stages, reason, gpus)))

    _start_stage(2, "Training")
    scores = [train_stage(stage, sets, folder).best_score or 0.0 for stage in stages]
    best = stages[scores.index(min(scores))]
    if len(stages) > 1:
        log.info("%s did better on the dev set, so %s is exported.", best.flagfile, best.run)
    model = BestCheckpoint(best.run)
    evaluator = Evaluator(folder.cache, model.spec.text)
    dev, test = (sets.to_score(name, model.spec.text) for name in ("dev", "test"))

    _start_stage(3, "Building and tuning the language model")
    decoder = choose_decoder(config, folder, sets, model)

    _start_stage(4, "Exporting")
    new, old = _export(config, folder, best.run, model, decoder, detector)
    keeps_old = bool(old and new.folder.parent != folder.export and _wins(old, new, evaluator, dev))
    if not keeps_old and new.folder.parent != folder.export:
        with explain_write_errors(folder.export):
            folder.export.mkdir(exist_ok=True)
            new = Export(publish_as_next_version(new.folder, folder.export))

    _start_stage(5, "Scoring the export on the test set")
    in_use, other = (old, new) if old and keeps_old else (new, old)
    result = BuildResult(
        export=in_use.folder,
        other_export=other.folder if other else None,
        keeps_old=keeps_old,
        test=evaluator.compare(in_use, other, test),
        greedy=evaluator.greedy(in_use, test),
        report=folder.root / "report.html",
        split=sets.split,
    )

    _start_stage(6, "Looking for transcripts that do not fit their audio")
    write_reports(result, config, folder, best, misfits(model, best, evaluator))
    return result


def _start_stage(number: int, title: str) -> None:
    release_freed_memory()
    log.info("%s%d/6 %s", "\n" * (number > 1), number, title)


def _choose_stages(
    config: BuildConfig, folder: BuildFolder, sets: Sets, gpus: int
) -> tuple[list[Stage], str]:
    from deepspeech_tf.cluster.devices import gpu_memory

    flagfiles, reason = choose_recipes(config, hours_of(sets["train"]), gpus)
    *first, last = stages = plan_stages(config, folder, sets, flagfiles)
    if first and not has_room_to_tune(last.model, last.config, gpus, gpu_memory()):
        reason = "the GPU has too little memory to tune it, unless you raise --frozen_layers"
        return plan_stages(config, folder, sets, flagfiles[:1]), reason
    return stages, reason


def count_gpus(config: BuildConfig) -> int:
    import_tensorflow_quietly()
    from deepspeech_tf.cluster.devices import configure_devices
    from deepspeech_tf.cluster.discovery import find_cluster

    if find_cluster(config.worker_port).has_peers:
        raise UserError("build runs on one host: start one of it, or use `train` on several.")
    return sum("GPU" in name for name in configure_devices(part(DeviceConfig, config)))


def _export(
    config: BuildConfig,
    folder: BuildFolder,
    run: Path,
    model: BestCheckpoint,
    decoder: DecoderConfig,
    detector: str,
) -> tuple[Export, Export | None]:
    """The new export, which waits in `work/` unless it is in use already, and the one before it."""
    quantize = config.quantize if config.export_format == "onnx" else None
    form = config.export_format, quantize, detector
    source = digest(model.fingerprint(), identity_of(decoder), form)
    versions = [folder.export / str(n) for n in export_folder.version_numbers(folder.export)]
    waiting = folder.work / "new-export"
    if versions and _mark(versions[-1] / _MADE_FROM) == source:
        new = versions.pop()
    elif _mark((new := waiting / "1") / _MADE_FROM) != source:
        shutil.rmtree(waiting, ignore_errors=True)  # Its run is kept, and can be exported again.
        new = export(
            run,
            waiting,
            export_format=config.export_format,
            quantize=quantize,
            decoder=decoder,
            speech_detector=detector,
        )
        asked = config.given(DecoderConfig), config.given(EncoderFlags)
        write_text(new / _ASKED_FOR, digest(form, asked))
        write_text(new / _MADE_FROM, source)
    release_freed_memory()
    try:
        if versions:
            Export(versions[-1]).load()
        return Export(new), Export(versions[-1]) if versions else None
    except UserError as error:
        log.warning("The earlier export is not compared with the new one: %s", error)
        return Export(new), None


def _mark(path: Path) -> str | None:
    return path.read_text("ascii", "replace") if path.is_file() else None


def _wins(old: Export, new: Export, evaluator: Evaluator, dev: Corpus) -> bool:
    """Another format, encoder or decoder cannot stand in for the one that was asked for."""
    if _mark(old.folder / _ASKED_FOR) != _mark(new.folder / _ASKED_FOR):
        return False
    log.info("Comparing the new model with the earlier one on the dev set.")
    return verdict(evaluator.compare(new, old, dev)) < 0
