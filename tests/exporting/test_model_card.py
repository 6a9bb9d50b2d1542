import dataclasses
import re
import shlex

import yaml

from deepspeech_tf import TrainConfig
from deepspeech_tf.artifacts.export_folder import Description, read_spec, write_description
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.exporting.model_card import CardScores, write_model_card
from deepspeech_tf.training.resolver import choose_encoder
from tests.support import fake_model
from tests.support.pretrained import tiny_model


def test_every_export_has_a_card_that_the_hubs_client_reads(tone_export):
    from huggingface_hub import ModelCard

    card = ModelCard.load(tone_export / "README.md")
    assert card.data.pipeline_tag == "automatic-speech-recognition"
    assert "from scratch. It learnt from 0.0" in card.text and "SavedModel" in card.text


def test_scores_are_in_the_hubs_form(tmp_path):
    from huggingface_hub import ModelCard

    write_model_card(fake_model.write_export(tmp_path) / "1", CardScores("test", 0.25, 0.125, 9))
    results = ModelCard.load(tmp_path / "README.md").data.eval_results
    assert {each.metric_type: each.metric_value for each in results} == {"wer": 25, "cer": 12.5}


def test_a_card_is_replaced_only_until_someone_writes_in_it(tmp_path):
    version, card = fake_model.write_export(tmp_path) / "1", tmp_path / "README.md"
    write_model_card(version)
    write_model_card(version, CardScores("dev", 0.5, 0.5, 9))
    assert "50.0% word errors" in card.read_text() and not (version / "README.md").exists()
    card.write_text(edited := card.read_text().replace('"unknown"', "cc-by-4.0"))
    write_model_card(version, CardScores("dev", 0.75, 0.5, 9))
    assert card.read_text() == edited and "75.0%" in (version / "README.md").read_text()


def test_it_gives_the_base_models_licence_as_text_and_never_its_folder(tmp_path):
    version = fake_model.write_export(tmp_path) / "1"
    config = TrainConfig(train_files="a", checkpoint_dir="b", pretrained=tiny_model("whisper"))
    model = choose_encoder(config)
    for name in (model.source.name, "owner/model"):
        source = dataclasses.replace(model.source, name=name, licence="mit\n<img src=x>")
        spec = dataclasses.replace(
            read_spec(version), model=dataclasses.replace(model, source=source)
        )
        write_description(version, Description(spec, 1, DecoderConfig()))
        write_model_card(version)
        _, header, text = (tmp_path / "README.md").read_text().split("---\n")
        assert (
            "licence is mit" in text and "<img" not in text and "tiny_models" not in header + text
        )
    assert yaml.safe_load(header)["base_model"] == "owner/model"


def test_an_onnx_exports_card_gives_one_command_that_leaves_tensorflow_out(onnx_export):
    (command,) = re.findall(r"^uv tool install .*", (onnx_export / "README.md").read_text(), re.M)
    words = shlex.split(command)
    left_out = (onnx_export / words[words.index("--excludes") + 1]).read_text().splitlines()
    assert {"tensorflow", "keras", "tensorflow-io"} <= {*left_out}
