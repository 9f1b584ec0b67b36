"""Defines the `superpod-sim` command. This package only wires the others together."""


def main() -> None:
    from simulator.cli.root import simulator
    from superpod.cli.options import run

    run(simulator, "superpod-sim")
