import itertools
import shutil
import subprocess

import numpy as np
import pytest

from deepspeech_tf.demo.corpus import PARTS, read_clips
from deepspeech_tf.demo.generate import speak, write_prompts


@pytest.mark.parametrize("part", PARTS)
def test_the_generator_describes_what_is_shipped(part):
    shipped = [(clip.text, clip.voice) for clip in read_clips(part)]
    assert [(prompt.text, prompt.voice) for prompt in write_prompts()[part]] == shipped


@pytest.mark.parametrize("seed", range(5))
def test_any_seed_keeps_the_parts_apart(seed):
    for one, other in itertools.combinations(write_prompts(seed).values(), 2):
        assert not {prompt.text for prompt in one} & {prompt.text for prompt in other}
        assert not {prompt.voice for prompt in one} & {prompt.voice for prompt in other}


def test_speaking_a_prompt_again_gives_the_shipped_clip():
    found = shutil.which("espeak-ng")
    if not found or " 1.51 " not in subprocess.check_output([found, "--version"], text=True):
        pytest.skip("needs espeak-ng 1.51")
    *_, shipped = read_clips("dev")
    spoken = speak(write_prompts()["dev"][-1])
    assert np.corrcoef(spoken.samples, shipped.samples)[0, 1] > 0.9
