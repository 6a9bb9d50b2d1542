"""The whole tool in one call: train, evaluate, export and transcribe."""

import logging

from deepspeech_tf.config.evaluation import EvaluateConfig
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.demo.report import DemoResult, Example
from deepspeech_tf.demo.workspace import Workspace
from deepspeech_tf.evaluation.evaluate import evaluate
from deepspeech_tf.exporting.export import export
from deepspeech_tf.inference.recognizer import Recognizer
from deepspeech_tf.training.train import train

log = logging.getLogger(__name__)

EPOCHS = 25
_EXAMPLES = 5


def run_demo(workspace: Workspace) -> DemoResult:
    checkpoint_dir, export_dir = str(workspace.checkpoint_dir), str(workspace.export_dir)

    log.info("1/4 Training the default model")
    train(
        TrainConfig(
            train_files=(str(workspace.table("train")),),
            dev_files=(str(workspace.table("dev")),),
            checkpoint_dir=checkpoint_dir,
            epochs=EPOCHS,
        )
    )

    log.info("2/4 Evaluating on sentences and voices that training never met")
    test_files = (str(workspace.table("test")),)
    scores = evaluate(EvaluateConfig(checkpoint_dir=checkpoint_dir, test_files=test_files))

    log.info("3/4 Exporting a SavedModel")
    version = export(checkpoint_dir, export_dir)

    log.info("4/4 Transcribing with the export")
    recognizer = Recognizer(version)
    examples = [
        Example(audio, said, heard=recognizer.transcribe(audio).text)
        for audio, said in workspace.test_clips[:_EXAMPLES]
    ]
    return DemoResult(scores.wer, scores.cer, examples)
