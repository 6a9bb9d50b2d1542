import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from deepspeech_tf.errors import UserError
from deepspeech_tf.exporting.export import import_model
from tests.support.pretrained import tiny_model


def with_label_for_z(folder, label):
    vocabulary = shutil.copytree(tiny_model("wav2vec2"), folder / "model") / "vocab.json"
    vocabulary.write_text(vocabulary.read_text().replace('"Z"', f'"{label}"'), "utf-8")
    return str(vocabulary.parent)


def test_a_digraph_stays_one_label_with_its_own_weights(tmp_path):
    plain, plain_weights = import_model(str(tiny_model("wav2vec2")), None)
    spec, weights = import_model(with_label_for_z(tmp_path, "NG"), None)
    assert spec.alphabet.encode("nga") == plain.alphabet.encode("za")
    np.testing.assert_array_equal(weights["head_text/kernel"], plain_weights["head_text/kernel"])


@pytest.mark.parametrize("label", ["\u2581THE", "[UNK]", "N G"])
def test_labels_that_are_no_letters_are_refused(tmp_path, label):
    with pytest.raises(UserError, match="labels that are not letters"):
        import_model(with_label_for_z(tmp_path, label), None)


@pytest.mark.parametrize("blank", [0, 1])
def test_with_fairseqs_names_the_blank_is_the_row_that_silence_gives(tmp_path, blank):
    """Row 0 if fairseq trained it, and row 1 if transformers did. The files are the same."""
    folder = shutil.copytree(tiny_model("wav2vec2"), tmp_path / "model")
    vocabulary = json.loads((folder / "vocab.json").read_text()) | {"<s>": 0, "<pad>": 1}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    tensors["lm_head.bias"][1 - blank] = -30
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    _, weights = import_model(str(folder), None)
    rows = [*range(4, 32), blank]
    np.testing.assert_array_equal(weights["head_text/kernel"], tensors["lm_head.weight"][rows].T)
    np.testing.assert_array_equal(weights["head_text/bias"], tensors["lm_head.bias"][rows])
