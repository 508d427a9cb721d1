"""The benchmark suite for next-app prediction.

The exports are listed in `__init__.pyi` and load on first use, so that light commands never import torch.
"""

import os

import lazy_loader

# Measuring memory makes torch's profiler chatter, and torch reads these as it is imported.
os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
os.environ.setdefault("KINETO_LOG_LEVEL", "6")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
