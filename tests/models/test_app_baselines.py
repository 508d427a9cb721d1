from appbench.testing import ModelContract
from baselines.deepapp import DeepApp
from baselines.deeppattern import DeepPattern
from baselines.hypergraph import Hypergraph
from baselines.sagcn import SAGCN


class TestSAGCN(ModelContract):
    model, epochs = SAGCN, 2


class TestHypergraph(ModelContract):
    model, settings, epochs = Hypergraph, {"width": 32, "hidden": 32}, 2


class TestDeepApp(ModelContract):
    model, settings, epochs = DeepApp, {"width": 32}, 2


class TestDeepPattern(TestDeepApp):
    model = DeepPattern
