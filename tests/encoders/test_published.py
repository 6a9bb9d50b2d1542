import dataclasses
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import huggingface_hub.constants
import huggingface_hub.errors
import numpy as np
import pytest
import safetensors.numpy

from deepspeech_tf.encoders import FAMILIES
from deepspeech_tf.encoders.pretrained.architecture import architecture_from_json
from deepspeech_tf.encoders.pretrained.published import open_pretrained
from deepspeech_tf.errors import UserError
from tests.support.pretrained import TINY_MODELS, tiny_model

COMMIT = "0123456789" * 4


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(tiny_model(name), tmp_path / name)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_tensors(folder, changes):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors") | changes
    kept = {name: values for name, values in tensors.items() if values is not None}
    safetensors.numpy.save_file(kept, folder / "model.safetensors")


class FakeHub:
    """Serves a tiny model as tiny/NAME, into a cache that is laid out as the real one is."""

    def __init__(self, cache):
        self.cache, self.asked, self.error = cache, [], None

    def download(self, name, filename, revision=None):
        self.asked.append((filename, revision))
        if self.error:
            raise self.error
        source = tiny_model(name.removeprefix("tiny/")) / filename
        if not source.exists():
            raise hub_error("RemoteEntryNotFoundError")
        root = self.cache / f"models--{name.replace('/', '--')}"
        (root / "snapshots" / COMMIT).mkdir(parents=True, exist_ok=True)
        if revision is None:
            (root / "refs").mkdir(exist_ok=True)
            (root / "refs/main").write_text(COMMIT)
        return shutil.copy(source, root / "snapshots" / COMMIT)


def hub_error(name):
    kind = getattr(huggingface_hub.errors, name)
    return kind.__new__(kind)  # Its constructor wants a real response.


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    fake = FakeHub(tmp_path / "cache")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(fake.cache))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fake.download)
    return fake


@pytest.mark.parametrize("name", TINY_MODELS)
def test_an_architecture_survives_json(name):
    architecture = open_pretrained(tiny_model(name)).architecture
    assert {architecture_from_json(json.loads(json.dumps(architecture.to_json())), FAMILIES)} == {
        architecture
    }
    assert (architecture.sample_rate, architecture.frame_samples) == (16000, 320)
    assert architecture.max_samples == (64000 if name == "whisper" else None)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"family": "other"}, "other.*Upgrade"), ({"new": 1}, "new.*Upgrade"), ({"width": "8"}, "8")],
)
def test_a_stored_architecture_that_is_not_understood_is_refused(change, message):
    saved = open_pretrained(tiny_model("whisper")).architecture.to_json()
    with pytest.raises(UserError, match=message):
        architecture_from_json(saved | change, FAMILIES)


@pytest.mark.parametrize(
    ("name", "file", "change", "message"),
    [
        ("wav2vec2", "config", {"model_type": "wavlm"}, "'wavlm'.*wav2vec2-bert"),
        ("wav2vec2", "config", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("wav2vec2", "config", {"hidden_act": "relu"}, "hidden_act"),
        ("wav2vec2", "config", {"num_attention_heads": 5}, "5 heads"),
        ("wav2vec2", "config", {"conv_stride": [5, 2]}, "strides"),
        ("hubert", "config", {"conv_pos_batch_norm": True}, "conv_pos_batch_norm"),
        ("w2v_bert", "config", {"position_embeddings_type": "rotary"}, "rotary"),
        ("w2v_bert", "preprocessor_config", {"stride": 3}, "stride"),
        ("whisper", "preprocessor_config", {"hop_length": 200}, "hop_length"),
        ("whisper", "config", {"d_model": None}, "width"),
    ],
)
def test_an_option_that_is_not_implemented_is_refused(copy, name, file, change, message):
    folder = copy(name)
    edit_json(folder / f"{file}.json", **change)
    with pytest.raises(UserError, match=message):
        open_pretrained(folder)


def test_the_front_end_may_be_described_in_processor_config(copy):
    folder = copy("xls_r")
    (folder / "preprocessor_config.json").unlink()
    (folder / "processor_config.json").write_text('{"feature_extractor": {"do_normalize": false}}')
    expected = open_pretrained(tiny_model("xls_r")).architecture
    assert open_pretrained(folder).architecture == dataclasses.replace(
        expected, normalize_audio=False
    )


def test_a_folders_revision_follows_its_weights(copy):
    folder = copy("w2v_bert")
    assert open_pretrained(folder).revision == open_pretrained(tiny_model("w2v_bert")).revision
    edit_tensors(folder, {"masked_spec_embed": np.ones(16, np.float32)})
    assert open_pretrained(folder).revision != open_pretrained(tiny_model("w2v_bert")).revision
    assert len({open_pretrained(tiny_model("mms"), code).revision for code in ("eng", "amh")}) == 2


@pytest.mark.parametrize(
    ("card", "licence"),
    [
        ("---\nlicense: cc-by-nc-4.0\n---\n", "cc-by-nc-4.0"),
        ("---\nlicense:\n- mit\n- apache-2.0\n---\n", "mit, apache-2.0"),
        ("---\nlicense: other\nlicense_name: own-terms\n---\n", "own-terms"),
        ("---\nlicense: [\n---\n", "unknown"),
        ("license: mit", "unknown"),
        (None, "unknown"),
    ],
)
def test_the_licence_is_the_model_cards(copy, card, licence):
    path = copy("whisper") / "README.md"
    path.write_text(card) if card else path.unlink()
    assert open_pretrained(path.parent).licence == licence


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "vocab.json"])
@pytest.mark.parametrize("is_missing", [False, True])
def test_a_cut_or_missing_file_is_named(copy, file, is_missing):
    path = copy("wav2vec2") / file
    path.unlink() if is_missing else path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=f"has no {file}" if is_missing else f"Delete .*{file}"):
        open_pretrained(path.parent).ctc_head()


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (None, "lacks"),
        (np.ones(16, np.int8), "lacks"),
        (np.ones(15, np.float32), r"\[15\] instead of \[16\]"),
        (np.full(16, np.nan, np.float32), "not finite"),
    ],
)
def test_a_bad_tensor_is_named_if_it_is_needed(copy, tensor, message):
    folder, name = copy("w2v_bert"), "encoder.layers.1.final_layer_norm.bias"
    edit_tensors(folder, {name: tensor})
    assert {weight.dtype.name for weight in open_pretrained(folder).weights(1).values()} == {
        "float32"
    }
    with pytest.raises(UserError, match=message) as raised:
        dict(open_pretrained(folder).weights(2))
    assert name in str(raised.value)


def test_a_shard_must_be_in_the_models_folder(copy):
    folder = copy("hubert")
    edit_json(folder / "model.safetensors.index.json", weight_map={"x": "../model.safetensors"})
    with pytest.raises(UserError, match="same folder"):
        open_pretrained(folder).weights(1)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: open_pretrained(tiny_model("xls_r")).ctc_head(), "no CTC head"),
        (lambda: open_pretrained(tiny_model("xls_r")).weights(4), "from 1 to 3"),
        (lambda: open_pretrained(tiny_model("xls_r"), "amh"), "no adapters"),
        (lambda: open_pretrained(tiny_model("mms"), "fra").weights(1), "'fra'"),
        (lambda: open_pretrained(tiny_model("absent")), "not a folder"),
        (lambda: open_pretrained(tiny_model("mms") / "model.safetensors"), "not a folder"),
    ],
)
def test_asking_for_what_a_model_lacks_is_explained(use, message):
    with pytest.raises(UserError, match=message):
        use()


def test_a_vocabulary_may_name_its_own_special_tokens(copy):
    folder = copy("wav2vec2")
    (folder / "vocab.json").write_text('{"A": 1, "_": 0, "[UNK]": 2, "[PAD]": 3}')
    settings = {
        "pad_token": {"content": "[PAD]"},
        "unk_token": "[UNK]",
        "word_delimiter_token": "_",
        "do_lower_case": True,
        "added_tokens_decoder": {"4": {"content": "<s>"}, "5": {"content": "é"}},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    symbols, _, bias = open_pretrained(folder).ctc_head()
    stored = safetensors.numpy.load_file(folder / "model.safetensors")["lm_head.bias"]
    assert symbols == (" ", "a", "é")
    np.testing.assert_array_equal(bias, stored[[0, 1, 5, 3]])


@pytest.mark.parametrize("is_added", [False, True])
def test_an_older_tokenizer_names_its_special_tokens_in_other_files(copy, is_added):
    folder, pad = copy("wav2vec2"), {"[PAD]": 3}
    vocabulary = {"a": 0, "|": 1, "[UNK]": 2} | ({} if is_added else pad)
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "added_tokens.json").write_text(json.dumps(pad if is_added else {"<s>": 4}))
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    (folder / "special_tokens_map.json").write_text('{"pad_token": "[PAD]", "unk_token": "[UNK]"}')
    symbols, _, bias = open_pretrained(folder).ctc_head()
    stored = safetensors.numpy.load_file(folder / "model.safetensors")["lm_head.bias"]
    assert symbols == ("a", " ")
    np.testing.assert_array_equal(bias, stored[[0, 1, 3]])


@pytest.mark.parametrize("name", ["w2v_bert", "wav2vec2"])
def test_a_model_with_an_adapter_on_top_can_be_trained_on_and_not_imported(copy, name):
    folder = copy(name)
    expected = dict(open_pretrained(folder).weights(2))
    edit_json(folder / "config.json", add_adapter=True)
    np.testing.assert_equal(dict(open_pretrained(folder).weights(2)), expected)
    with pytest.raises(UserError, match=r"add_adapter.*train --pretrained"):
        open_pretrained(folder).ctc_head()


def test_a_pytorch_file_without_pytorch_is_explained(copy, monkeypatch):
    folder = copy("xls_r")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match="pip install torch"):
        open_pretrained(folder).weights(1)


def test_a_pytorch_file_that_cannot_be_read_is_not_downloaded(hub, copy, monkeypatch):
    folder = copy("xls_r")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(globals(), "tiny_model", lambda _: folder)
    monkeypatch.setattr(
        huggingface_hub,
        "get_hf_file_metadata",
        lambda url: SimpleNamespace(size=(folder / url.rpartition("/")[2]).stat().st_size),
    )
    with pytest.raises(UserError, match=r"only pytorch_model\.bin.*pip install torch"):
        open_pretrained("tiny/xls_r").weights(1)
    assert "pytorch_model.bin" not in dict(hub.asked)


@pytest.mark.pretrained
def test_a_pytorch_file_gives_tensors_and_nothing_else(copy):
    torch, folder = pytest.importorskip("torch"), copy("xls_r")
    from safetensors.torch import load

    expected = dict(open_pretrained(folder).weights(3))
    tensors = load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    torch.save(tensors, folder / "pytorch_model.bin")
    np.testing.assert_equal(dict(open_pretrained(folder).weights(3)), expected)

    torch.save(tensors | {"object": folder}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="more than plain tensors"):
        open_pretrained(folder).weights(3)


def test_the_hub_is_asked_for_one_commit_and_only_for_the_shards_in_use(hub):
    model = open_pretrained("tiny/hubert@refs/pr/2")
    assert (model.name, model.revision, model.licence) == ("tiny/hubert", COMMIT, "apache-2.0")
    assert not any("safetensors" in filename for filename, _ in hub.asked)
    model.weights(1)
    assert [revision for _, revision in hub.asked] == ["refs/pr/2"] + [COMMIT] * len(hub.asked[1:])
    assert 0 < sum("-of-" in filename for filename, _ in hub.asked) < 3


def test_a_cached_model_opens_with_no_network(hub):
    first = open_pretrained("tiny/wav2vec2")
    expected = dict(first.weights(3)), first.ctc_head()
    hub.error = ConnectionError("no network")
    for name in ("tiny/wav2vec2", f"tiny/wav2vec2@{COMMIT}"):
        again = open_pretrained(name)
        np.testing.assert_equal((dict(again.weights(3)), again.ctc_head()), expected)
        assert (again.revision, again.licence) == (COMMIT, "unknown")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ConnectionError("no route\nand more"), r"config.json of tiny/mms: no route\. Check the"),
        (hub_error("GatedRepoError"), "hf auth login"),
        (hub_error("RevisionNotFoundError"), "no revision v9"),
    ],
)
def test_a_failed_download_is_explained(hub, error, message):
    hub.error = error
    with pytest.raises(UserError, match=message):
        open_pretrained("tiny/mms@v9")


def test_reading_weights_needs_no_tensorflow():
    program = f"""
import sys
from deepspeech_tf.encoders.pretrained.published import open_pretrained
dict(open_pretrained({str(tiny_model("xls_r"))!r}).weights(1))
sys.exit("tensorflow" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
