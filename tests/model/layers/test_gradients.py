import gc

import tensorflow as tf

from deepspeech_tf import EvaluateConfig, evaluate, export, train
from deepspeech_tf.model.layers import gradients
from tests.support import runs
from tests.support.models import training_mode


def live_graphs():
    """But for the counter of a dataset: a few ops, which tf.data itself keeps."""
    while gc.collect():
        pass
    graphs = [each for each in gc.get_objects() if issubclass(type(each), tf.Graph)]
    return {
        id(each) for each in graphs if getattr(each, "name", "") not in ("", "Dataset_scan_lambda")
    }


def test_train_evaluate_and_export_leave_no_graph_behind(tone_corpus, tmp_path):
    before = live_graphs()
    train(runs.config(tone_corpus, tmp_path / "run", max_steps=1))
    evaluate(EvaluateConfig(test_files=tone_corpus, checkpoint_dir=tmp_path / "run"))
    export(tmp_path / "run", tmp_path / "export")
    assert live_graphs() <= before


def test_a_written_gradient_lasts_just_as_long_as_its_graph():
    def layer(values):
        return gradients.apply(lambda x: (x, lambda up: up * x * 7), training_mode(1), values)

    before = live_graphs()
    function = tf.function(lambda x: gradients.recomputed(layer, x, []), autograph=False)
    values = tf.constant(2.0)
    function(values)
    assert live_graphs() - before
    with tf.GradientTape() as tape:
        tape.watch(values)
        result = function(values)
    assert tape.gradient(result, values) == 14
    del function, tape, result
    assert live_graphs() <= before
