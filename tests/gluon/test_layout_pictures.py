"""`tilec layout`, and the same pictures in Python."""

import subprocess
from xml.etree import ElementTree

import pytest
from triton.experimental.gluon import language as gl

COLUMN_READER = gl.BlockedLayout([1, 1], [32, 1], [1, 4], [0, 1])


def cells(picture, rows):
    return [line.split() for line in str(picture).splitlines()[:rows]]


def test_each_cell_names_its_thread_and_register():
    picture = gl.BlockedLayout([1, 2], [16, 2], [1, 2], [1, 0]).draw([2, 8])
    assert cells(picture, 2) == [
        "T0:0 T0:1 T1:0 T1:1 T32:0 T32:1 T33:0 T33:1".split(),
        "T2:0 T2:1 T3:0 T3:1 T34:0 T34:1 T35:0 T35:1".split(),
    ]
    assert "held 8 times" in str(picture)


@pytest.mark.parametrize(
    "layout, column, verdict",
    [
        (gl.SwizzledSharedLayout(1, 1, 1, [1, 0]), ["!0"] * 32, "32 turns"),
        (gl.SwizzledSharedLayout(1, 1, 8, [1, 0]), [f"!{row % 8}" for row in range(32)], "4 turns"),
        (
            gl.PaddedSharedLayout.with_identity_for([[32, 1]], [32, 32], [1, 0]),
            [f"*{row}" for row in range(32)],
            "no conflict",
        ),
    ],
)
def test_banks_and_their_conflicts(layout, column, verdict):
    picture = layout.draw([32, 32], access=COLUMN_READER)
    assert [row[0] for row in cells(picture, 32)] == column
    assert verdict in str(picture)


def test_the_program_and_notebooks_show_one_picture(tool, tmp_path):
    layout = gl.NVMMASharedLayout(64, 16)
    command = [tool("tilec"), "layout", "NVMMASharedLayout(64, 16)", "8,32"]
    assert subprocess.check_output(command, text=True) == str(layout.draw([8, 32]))
    subprocess.run([*command, "--output", tmp_path / "banks.svg"], check=True)
    assert (tmp_path / "banks.svg").read_text() == layout.draw([8, 32])._repr_svg_()
    labels = [text.text for text in ElementTree.parse(tmp_path / "banks.svg").findall("{*}text")]
    assert labels[:256] == sum(cells(layout.draw([8, 32]), 8), [])


@pytest.mark.parametrize(
    "layout, shape, reason",
    [
        ("AutoLayout()", "4", "has no picture"),
        ("BlockedLayout([1],[32],[1],[0])", "3", "powers of two"),
        ("Blocked(", "4", "error"),
    ],
)
def test_the_program_explains_bad_input(tool, layout, shape, reason):
    done = subprocess.run([tool("tilec"), "layout", layout, shape], capture_output=True, text=True)
    assert done.returncode == 1 and reason in done.stderr and done.stdout == ""
