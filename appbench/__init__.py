"""The benchmark suite for next-app prediction.

The exports are listed in `__init__.pyi` and load on first use, so that light commands never import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
