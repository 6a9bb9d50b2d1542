"""What happens when pyannote cannot be downloaded, as in all the quick tests."""

import pytest

from deepspeech_tf import Recognizer, UserError
from deepspeech_tf.speech.choice import detector_to_store


def test_an_export_does_without_and_says_so_unless_it_was_asked_for(caplog):
    assert detector_to_store("level") is None and not caplog.text
    assert detector_to_store(None) is None and "find speech by level" in caplog.text
    with pytest.raises(UserError, match="--speech_detector=level"):
        detector_to_store("pyannote")


def test_asking_for_one_that_the_export_lacks_names_the_way_out(fake_export):
    with pytest.raises(UserError, match=r"cannot be downloaded.*--speech_detector=level"):
        Recognizer(fake_export, speech_detector="pyannote")
