"""The layout's rules, and the package as others install it."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [("datamodules", "appbench|baselines"), ("appbench", "baselines"), ("baselines", r"datamodules|appbench\.(?!nn$)")],
)
def test_imports_run_one_way(package, forbidden):
    assert not [name for name in imports(package) if re.match(forbidden, name)]


def test_the_guide_shows_the_example_that_is_tested():
    assert (ROOT / "docs/examples/my_model.py").read_text() in (ROOT / "docs/adding-a-model.md").read_text()


def test_help_imports_nothing_heavy():
    script = "import sys, appbench.cli.bench; assert not {'torch', 'polars', 'wandb'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_wheel_runs_outside_the_checkout_with_a_plug_in(tmp_path):
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (site / "my_model.py").write_text((ROOT / "docs/examples/my_model.py").read_text())
    (plug_in := site / "plug_in-1.dist-info").mkdir()
    (plug_in / "METADATA").write_text("Name: plug-in\nVersion: 1\n")
    (plug_in / "entry_points.txt").write_text("[appbench.models]\nmine = my_model:MyModel\n")

    command = [site / "bin/appbench", "bench", "--models", "mfu,mine,habit-pretrained", "--epochs", "1"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert "mine" in (tmp_path / "results/demo-paper-standard/leaderboard.html").read_text()
    assert (site / "appbench/models/habit/specification.md").exists()
