"""How a restart grows with four times the nodes, against a replayed API and with all features."""

from benchmarks import fleet
from benchmarks.control_plane import ALL_FEATURES, converge, restart, start_controller
from benchmarks.replayed import Replayed
from benchmarks.usage import median_of

SIZE, FACTOR = 8, 4


def measure(figures, folder, nodes):
    nodes -= nodes % SIZE
    few, many = (restarts(figures, folder, count) for count in (nodes, FACTOR * nodes))
    figures.heading(f"{FACTOR} times the nodes")
    figures.check("restart CPU, ratio", many.cpu / few.cpu, "<=", 4.4)
    figures.check("peak memory, ratio", many.megabytes / few.megabytes, "<=", 4.4)


def restarts(figures, folder, count):
    def start():
        return start_controller(server, count // SIZE, *ALL_FEATURES)

    figures.heading(f"{count} nodes in SuperPods of {SIZE}, against a replayed API")
    with Replayed(folder) as server:
        server.send(fleet.labelled_creations(count, SIZE))
        converge(server, count // SIZE, *ALL_FEATURES)
        used = median_of(lambda: restart(start))
    figures.note("restart CPU", used.cpu, "s")
    figures.note("peak memory", used.megabytes, "MB")
    return used
