from appbench.testing import ModelContract
from baselines.dlinear import DLinear
from baselines.transformer import Transformer


class TestTransformer(ModelContract):
    model = Transformer
    settings = {"width": 32, "hidden": 32}


class TestDLinear(ModelContract):
    model = DLinear
