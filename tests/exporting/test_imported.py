import shutil

import numpy as np
import pytest

from deepspeech_tf.errors import UserError
from deepspeech_tf.exporting.imported import import_model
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
