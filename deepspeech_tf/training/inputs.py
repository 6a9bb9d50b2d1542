"""Reading and checking all that a run learns from, before any device is touched."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from deepspeech_tf.artifacts import run_folder
from deepspeech_tf.artifacts.encoder_choice import choose_encoder
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.config.recipe import AugmentationConfig
from deepspeech_tf.config.settings import part
from deepspeech_tf.config.spectral_encoder import HALF_RATE_STRIDES, SpectralEncoderConfig
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.data import screening
from deepspeech_tf.data.duration_cache import DurationCache
from deepspeech_tf.data.rejections import log_skipped_rows, refusal_to_train, report_skipped_rows
from deepspeech_tf.data.transcripts import read_rows, transcripts
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.augmentation import Augmenter
from deepspeech_tf.loading.batches import BatchLoader
from deepspeech_tf.loading.clips import AudioClips, Clips, kept_if_few
from deepspeech_tf.loading.noise import NoiseFolder
from deepspeech_tf.loading.processes import require_grain
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.lexicon import Lexicon, read_lexicon
from deepspeech_tf.text.spelling import choose_spelling
from deepspeech_tf.text.subwords import subwords_of
from deepspeech_tf.text.tokenizer import Tokenizer, frames_needed

log = logging.getLogger(__name__)

_ROWS_NAMED = 10
_SMALL_CORPUS_HOURS = 20


@dataclasses.dataclass(frozen=True)
class Inputs:
    spec: ModelSpec
    train: BatchLoader
    dev: BatchLoader | None
    dev_rows_left_out: int

    @property
    def dev_utterances(self) -> Sequence[Utterance]:
        return self.dev.utterances if self.dev else ()

    def reading(self, clips: Clips) -> "Inputs":
        dev = self.dev and dataclasses.replace(self.dev, clips=clips)
        return dataclasses.replace(
            self, train=dataclasses.replace(self.train, clips=clips), dev=dev
        )


def read_inputs(
    config: TrainConfig,
    saved: ModelSpec | None,
    is_chief: bool,
    source: ModelSpec | None = None,
    require: Callable[[ModelSpec, Sequence[Utterance]], None] | None = None,
) -> Inputs:
    """`saved` is the model being resumed, and `source` that of --init_from, if any.

    `require` may refuse the training rows, before the list of rejected ones is replaced.
    """
    if config.loader_processes:
        require_grain()
    folder = Path(config.checkpoint_dir)
    cache = folder / run_folder.CACHE_FOLDER
    corpora = read_rows(config.train_files, config, "train")
    spelling = choose_spelling(
        config, transcripts(corpora), saved.text if saved else None, source.text if source else None
    )
    text, lexicon = spelling.text, None
    if config.has_phoneme_head and config.lexicon_path:
        lexicon = read_lexicon(config.lexicon_path, text, config.text_encoding)
    earlier = saved or source
    encoder, noise = choose_encoder(config, earlier.model if earlier else None), None
    if config.noise_dir and not encoder.is_cached:
        lengths = DurationCache(cache, f"{config.noise_dir}/noise", writes=is_chief)
        noise = NoiseFolder(config.noise_dir, encoder.audio_sample_rate, lengths)
    dev = _read_dev(config, text, cache, is_chief)
    corpus = screening.screen_for_training(
        corpora,
        config,
        encoder,
        spelling,
        cache,
        write_cache=is_chief,
        earlier=earlier.alphabet if earlier else None,
    )
    rejected_file = folder / run_folder.REJECTED_FILE if is_chief else None
    if refusal_to_train(corpus, config):
        report_skipped_rows(corpus, config, rejected_file)
    hours = sum(row.duration or 0 for row in corpus.utterances) / 3600
    if corpus.subwords:
        log.info("--subwords gives %s labels.", f"{len(corpus.subwords.symbols):,}")

    if not earlier and not config.pretrained and hours < _SMALL_CORPUS_HOURS:
        log.info(
            "On so little speech a pretrained encoder usually makes less than half the errors: try "
            "--flagfile=pretrained_cpu, in a new --checkpoint_dir."
        )
    alphabet: Tokenizer = corpus.subwords or corpus.alphabet
    texts = (row.text for row in corpus.utterances)
    is_derived = saved and not (
        config.alphabet_config_path or config.subwords or subwords_of(saved.alphabet)
    )
    if saved and is_derived and not any(map(saved.alphabet.unknown, texts)):
        alphabet = saved.alphabet  # Losing the only clip with some symbol must not end a run.
    if not earlier and not config.conv_strides and config.conv_kernels == TrainConfig.conv_kernels:
        encoder = _at_the_corpus_frame_rate(encoder, corpus.utterances, alphabet)

    phonemes = Alphabet(())
    if lexicon is not None:
        phonemes = lexicon.phonemes
        _report_missing_words(corpus.utterances, lexicon)
    spec = ModelSpec(encoder, text, alphabet, phonemes)
    if require:
        require(spec, corpus.utterances)
    report_skipped_rows(corpus, config, rejected_file)
    log.info("Training on %s utterances, %.2f hours.", f"{len(corpus.utterances):,}", hours)
    changes = part(AugmentationConfig, config)
    if encoder.is_cached:
        changes = dataclasses.replace(changes, gain_db=0)
    augmenter, audio = Augmenter(changes, encoder, config.random_seed, noise), AudioClips(encoder)
    clips = audio if config.loader_processes else kept_if_few(audio, corpus.utterances)
    return Inputs(
        spec,
        BatchLoader(corpus.utterances, spec, clips, lexicon, augmenter),
        BatchLoader(dev.utterances, spec, audio, lexicon) if dev else None,
        len(dev.rejected) if dev else 0,
    )


def _at_the_corpus_frame_rate(
    encoder: EncoderConfig, rows: Sequence[Utterance], tokenizer: Tokenizer
) -> EncoderConfig:
    """Half the frames, if that loses no row and leaves two for each label.

    With fewer blanks to place, CTC finds its first alignments sooner. A one-way model keeps its
    rate, which sets its delay.
    """
    if not isinstance(encoder, SpectralEncoderConfig) or encoder.is_one_way:
        return encoder
    halved, spare = dataclasses.replace(encoder, conv_strides=HALF_RATE_STRIDES), 0
    for row in rows:
        frames = halved.output_frames(round((row.duration or 0) * halved.audio_sample_rate))
        if (needed := frames_needed(tokenizer.encode(row.text))) > frames:
            return encoder
        spare += frames - 2 * needed
    if spare < 0:
        return encoder
    log.info(
        "This corpus has room for %g frames a second: --conv_strides=2,2.", 1 / halved.frame_seconds
    )
    return halved


def _read_dev(
    config: TrainConfig, text: TextConfig, cache: Path, is_chief: bool
) -> screening.Corpus | None:
    if not config.dev_files:
        return None
    corpora = read_rows(config.dev_files, config, "dev")
    dev = screening.screen_for_scoring(corpora, config, text, cache, write_cache=is_chief)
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
