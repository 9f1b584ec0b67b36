"""The command line: wiring only."""

import gc
import sys


def main(program: str = "superpod") -> None:
    # httpx loads its own command line, with rich and pygments, unless that fails: 6 MB.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Decoding a list makes many objects and no cycles, so frequent collections would be wasted.
    gc.set_threshold(10_000)
    from superpod.cli.options import run
    from superpod.cli.root import superpod

    try:
        run(superpod, program)
    finally:
        gc.freeze()  # Or the interpreter would walk every object several times as it ends.


def kubectl_plugin() -> None:
    main("kubectl superpod")
