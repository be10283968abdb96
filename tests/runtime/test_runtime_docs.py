"""What the pages on the runtime, the C API and ahead-of-time builds say is so."""

import re
import shlex

from runtime_support import PROGRAM, ROOT, run


def squeezed(text):
    return "".join(text.split())


def page(name):
    return (ROOT / "docs" / name).read_text()


def first_c_block(text):
    return re.findall(r"```c\n(.*?)```", text, re.S)[0]


def test_every_environment_variable_is_listed():
    read = re.compile(r'setting\w*\((?:context,\s*)?"((?:TILEC|TRITON)_\w+)"')
    names = {name for path in (ROOT / "src").rglob("*.c") for name in read.findall(path.read_text())}
    assert len(names) > 10
    assert {name for name in names if f"`{name}" not in page("runtime.md")} == set()


def test_the_launch_is_the_examples():
    assert squeezed(first_c_block(page("c-api.md"))) in squeezed((ROOT / "examples/c/softmax.c").read_text())


def test_the_first_build_gives_the_header_shown(tmp_path):
    text = page("ahead-of-time.md")
    command = re.findall(r"^    tilec (build .*?)\n\n", text, re.S | re.M)[0].replace("\\\n", "")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    run(PROGRAM, *shlex.split(command), cwd=tmp_path)
    assert first_c_block(text) in (tmp_path / "norm.h").read_text()
