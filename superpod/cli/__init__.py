"""The command line: wiring only."""


def main() -> None:
    from superpod.cli.options import run
    from superpod.cli.root import superpod

    run(superpod, "superpod")
