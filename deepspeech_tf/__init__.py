"""Train CTC speech recognisers with TensorFlow 2.

__init__.pyi names the whole public API. Each name loads on first use, so importing is instant.
"""

import os
import sys

import lazy_loader

# Both libraries report their use to their makers. They read these as they are imported, and child
# processes inherit them. One that is imported already has to be told.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
if _onnxruntime := sys.modules.get("onnxruntime"):
    _onnxruntime.disable_telemetry_events()
if _hub_constants := sys.modules.get("huggingface_hub.constants"):
    vars(_hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
