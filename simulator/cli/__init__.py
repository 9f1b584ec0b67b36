"""The `superpod-sim` command: wiring only."""


def main() -> None:
    from simulator.cli.root import simulator
    from superpod.cli.options import run

    run(simulator, "superpod-sim")
