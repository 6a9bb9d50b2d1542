"""Reading and checking all that a run learns from, before any device is touched."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from deepspeech_tf.artifacts import run_folder
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.data import screening
from deepspeech_tf.data.corpus import read_rows, transcripts
from deepspeech_tf.data.rejections import log_skipped_rows, refusal_to_train, report_skipped_rows
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.augmentation import AugmentationConfig, Augmenter, NoiseFolder
from deepspeech_tf.loading.batches import BatchLoader
from deepspeech_tf.loading.encoder_inputs import AudioInputs, EncoderInputs
from deepspeech_tf.loading.processes import require_grain
from deepspeech_tf.settings import part
from deepspeech_tf.storage.cache import Cache
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.lexicon import Lexicon, read_lexicon
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.settings import TrainConfig

log = logging.getLogger(__name__)

_ROWS_NAMED = 10
_SMALL_CORPUS_HOURS = 20
_MOST_KEPT_SAMPLES = 75_000_000  # 300 MB, which is 78 minutes at 16 kHz.


@dataclasses.dataclass(frozen=True)
class RunData:
    spec: ModelSpec
    train: BatchLoader
    dev: BatchLoader | None
    dev_rows_left_out: int

    @property
    def dev_utterances(self) -> Sequence[Utterance]:
        return self.dev.utterances if self.dev else ()

    def reading(self, inputs: EncoderInputs) -> "RunData":
        dev = self.dev and dataclasses.replace(self.dev, inputs=inputs)
        return dataclasses.replace(
            self, train=dataclasses.replace(self.train, inputs=inputs), dev=dev
        )


def read_run_data(
    origins: Origins,
    is_chief: bool = True,
    require: Callable[[ModelSpec, Sequence[Utterance]], None] | None = None,
) -> RunData:
    """`require` may refuse the training rows, before the list of rejected ones is replaced."""
    config = origins.config
    if config.loader_processes:
        require_grain()
    folder = Path(config.checkpoint_dir)
    cache = Cache(folder / run_folder.CACHE_FOLDER, writes=is_chief)
    corpora = read_rows(config.train_files, config, "train")
    spelling = origins.spelling(transcripts(corpora))
    text, lexicon = spelling.text, None
    if config.has_phoneme_head and config.lexicon_path:
        lexicon = read_lexicon(config.lexicon_path, text, config.text_encoding)
    encoder, noise = origins.encoder(), None
    if config.noise_dir and not encoder.is_cached:
        noise = NoiseFolder(config.noise_dir, encoder.audio_sample_rate, cache)
    dev = _read_dev(config, text, cache)
    corpus = screening.screen_for_training(
        corpora, config, encoder, spelling, cache, learn_subwords=origins.subwords
    )
    rejected_file = folder / run_folder.REJECTED_FILE if is_chief else None
    if refusal_to_train(corpus, config):
        report_skipped_rows(corpus, config, rejected_file)
    hours = sum(row.duration or 0 for row in corpus.utterances) / 3600
    if corpus.subwords:
        log.info("--subwords gives %s labels.", f"{len(corpus.subwords.symbols):,}")
    if not origins.earlier and not config.pretrained and hours < _SMALL_CORPUS_HOURS:
        log.info(
            "On so little speech a pretrained encoder usually makes less than half the errors: try "
            "--flagfile=pretrained_cpu, in a new folder."
        )

    encoder, phonemes = origins.at_frame_rate(encoder, corpus), Alphabet(())
    if lexicon is not None:
        phonemes = lexicon.phonemes
        _report_missing_words(corpus.utterances, lexicon)
    spec = ModelSpec(encoder, text, origins.alphabet(corpus), phonemes)
    if require:
        require(spec, corpus.utterances)
    report_skipped_rows(corpus, config, rejected_file)
    log.info("Training on %s utterances, %.2f hours.", f"{len(corpus.utterances):,}", hours)
    augmenter = Augmenter(part(AugmentationConfig, config), encoder, config.random_seed, noise)
    # A small corpus takes many epochs, on a machine whose cores are needed for the model.
    is_small = hours * 3600 * encoder.audio_sample_rate <= _MOST_KEPT_SAMPLES
    audio = AudioInputs(encoder, keeps=is_small and not config.loader_processes)
    return RunData(
        spec,
        BatchLoader(corpus.utterances, spec, audio, lexicon, augmenter),
        BatchLoader(dev.utterances, spec, AudioInputs(encoder), lexicon) if dev else None,
        len(dev.rejected) if dev else 0,
    )


def _read_dev(config: TrainConfig, text: TextConfig, cache: Cache) -> screening.Corpus | None:
    if not config.dev_files:
        return None
    corpora = read_rows(config.dev_files, config, "dev")
    dev = screening.screen(corpora, config, text, cache)
    log_skipped_rows(dev, "dev")
    if not any(row.text for row in dev.utterances):
        raise UserError("--dev_files has no readable row with words: correct it, or drop the flag.")
    return dev


def _report_missing_words(utterances: list[Utterance], lexicon: Lexicon) -> None:
    dropped = [row.text for row in utterances if lexicon.pronounce(row.text) is None]
    if not dropped:
        return
    words = sorted(
        {word for text in dropped for word in text.split()} - lexicon.pronunciations.keys()
    )
    message = f"--lexicon_path lacks {len(words)} words, such as {', '.join(words[:_ROWS_NAMED])}"
    if len(dropped) == len(utterances):
        raise UserError(f"{message}, so no row has phonemes: give a lexicon of this language.")
    log.warning(
        "%s: the phoneme heads leave out %d of %d rows.", message, len(dropped), len(utterances)
    )
