"""usage: python -m tilec script.py [argument ...]
       python -m tilec -m module [argument ...]
       python -m tilec -c code [argument ...]

Runs a Python program, and the processes that it starts, with `import triton` giving tilec."""

import os
import sys

from . import __version__, install


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if arguments == ["--version"]:
        print(f"tilec {__version__}")
        return 0
    if not arguments:
        print(__doc__, file=sys.stderr)
        return 2
    install()
    # A fresh interpreter gives the program exactly the `__main__`, path and tracebacks that it would have had.
    interpreter_options = sys.orig_argv[1 : -len(sys.argv)]
    if interpreter_options[-1:] == ["-m"]:
        interpreter_options.pop()
    os.execv(sys.executable, [sys.executable, *interpreter_options, *arguments])


if __name__ == "__main__":
    sys.exit(main())
