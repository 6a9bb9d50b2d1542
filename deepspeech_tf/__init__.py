"""Train CTC speech recognisers with TensorFlow 2.

__init__.pyi names the whole public API. Each name loads on first use, so importing is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
