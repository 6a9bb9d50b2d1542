import logging

import pytest


@pytest.fixture
def warnings(caplog, monkeypatch):
    """The package's log, even after a command in this process has sent it to stderr alone."""
    monkeypatch.setattr(logging.getLogger("deepspeech_tf"), "propagate", True)
    return caplog
