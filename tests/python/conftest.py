"""Simulated captures for all tests. Run them with .ci/test-python, which builds the module."""

import pytest
import rankfold
from support import LAYOUT


@pytest.fixture(scope="session")
def captures(tmp_path_factory):
    """Eight ranks on two hosts. The GPU of rank 5 is slow."""
    return rankfold.demo(tmp_path_factory.mktemp("slow") / "demo", steps=6)


@pytest.fixture(scope="session")
def traces(tmp_path_factory):
    """The same job without a fault, as PyTorch's traces."""
    folder = tmp_path_factory.mktemp("traces") / "demo"
    return rankfold.demo(folder, steps=6, faults=[], format="pytorch")


@pytest.fixture
def run(captures):
    with rankfold.open(captures, parallel=LAYOUT, quiet=True) as opened:
        yield opened


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
