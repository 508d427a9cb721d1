"""Datasets, and the protocol, splits and batching that they share.

The exports are listed in `__init__.pyi` and load on first use, so that reading data never imports torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
