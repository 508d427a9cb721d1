import gc
import os
from pathlib import Path

import pytest

# Set before anything imports torch or W&B, and inherited by the commands that tests start.
os.environ.update(APPBENCH_OFFLINE="1", WANDB_MODE="disabled", HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")


def pytest_collection_finish():
    gc.freeze()  # so that no collection of garbage walks through the imported libraries


def pytest_sessionfinish():
    gc.unfreeze()  # or triton reports its objects as leaked


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["APPBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("APPBENCH_TEST_DATA")):
        pytest.skip("set APPBENCH_TEST_DATA to a folder of real data (see docs/development.md)")
    return Path(folder).resolve()
