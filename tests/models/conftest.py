import pytest

from appbench.testing import ModelContract


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.cls and issubclass(item.cls, ModelContract) and hasattr(ModelContract, item.originalname):
            item.add_marker("contract")
