import pytest
import soundfile

from deepspeech_tf import BuildConfig, build
from deepspeech_tf.acoustic import BestCheckpoint, Export
from deepspeech_tf.artifacts.export_folder import Description, write_description
from deepspeech_tf.building import build as stages
from deepspeech_tf.evaluation import tune_lm
from deepspeech_tf.loading.encoder_inputs import AudioInputs
from tests.support import fake_model, tones


class DeafRuntime(fake_model.ToneRuntime):
    def log_probs(self, inputs):
        return super().log_probs([0 * clip for clip in inputs])


class Rig:
    """`build`, with stand-ins for the network: its models read the tones off a spectrum."""

    def __init__(self, folder):
        self.corpus, self.output = folder / "recordings", folder / "model"
        self.exports, self.is_deaf, self.count = 0, False, 0

    def record(self, count):
        """Add so many recordings, each with its transcript beside it."""
        self.corpus.mkdir(exist_ok=True)
        for number in range(self.count, self.count + count):
            text = " ".join(tones.sentences(2, seed=number))
            clip = self.corpus / f"{number:03}.wav"
            soundfile.write(clip, tones.synthesize(text, number), tones.RATE)
            clip.with_suffix(".txt").write_text(text)
        self.count += count

    def config(self, **settings):
        small = tones.TINY_MODEL | {"max_steps": 2, "files": self.corpus, "output_dir": self.output}
        return BuildConfig(**small | settings)

    def build(self, **settings):
        return build(self.config(**settings))

    def export(self, run, folder, *, export_format, quantize, decoder, speech_detector):
        self.exports += 1
        model, version = BestCheckpoint(run), folder / "1"
        version.mkdir(parents=True)
        name = "model.onnx" if export_format == "onnx" else "saved_model.pb"
        (version / name).write_text("deaf" * self.is_deaf)
        write_description(version, Description(model.spec, model.step, decoder), model.trained_on())
        return version


@pytest.fixture
def rig(tmp_path, monkeypatch, faked_step):
    def load(export, *_, **__):
        is_deaf = any(path.read_text() for path in export.folder.glob("*.onnx"))
        return (DeafRuntime if is_deaf else fake_model.ToneRuntime)(export.spec.model.frame_samples)

    def prepared(model, *_):
        return fake_model.ToneRuntime(model.spec.model.frame_samples), AudioInputs(model.spec.model)

    def try_one_setting(count_errors, betas):
        count_errors(0.25, 0.0)
        return 0.25, 0.0

    rig = Rig(tmp_path)
    monkeypatch.setattr(tune_lm, "search_weights", try_one_setting)
    monkeypatch.setattr(stages, "export", rig.export)
    monkeypatch.setattr(Export, "load", load)
    monkeypatch.setattr(BestCheckpoint, "_prepared", prepared)
    monkeypatch.setattr(stages, "release_freed_memory", lambda: None)
    rig.record(30)
    return rig
