"""Shows that tilec's own time and memory grow with a kernel's length, and no faster.

python bench/scaling.py build/tilec
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "limits"))

from long_kernels import SHAPES

SIZES = (50, 500, 5000)
STRAIGHT = ("statements", "variables", "unrolled", "accesses", "addresses", "reductions", "loops", "branches")


def cost(program: str, path: Path, format: str) -> str:
    words = [program, "emit", str(path), "--kernel=kernel", "fp32[]", "5", "--format", format]
    _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return f"{1000 * (usage.ru_utime + usage.ru_stime):6.0f} ms {usage.ru_maxrss >> 10:4} MiB"


def main() -> None:
    print(" " * 16 + "".join(f"{size:>20}" for size in SIZES))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.py"
        for shape in STRAIGHT:
            for format in ("c", "ptx"):
                print(f"{shape:12}{format:4}", end="")
                for size in SIZES:
                    path.write_text(SHAPES[shape](size))
                    print(f"{cost(sys.argv[1], path, format):>20}", end="")
                print()


if __name__ == "__main__":
    main()
