"""The two Gluon examples check their own results."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.outside
@pytest.mark.parametrize("name", ["gluon_matmul", "gluon_attention"])
def test_example(name, monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert "is right" in capsys.readouterr().out
