"""The modules that have a `measure` function, in the order in which they run."""

PARTS = (
    "cluster",
    "scale",
    "quarantine",
    "scrape",
    "simulator",
    "plan",
    "idle",
    "day",
    "churn",
    "capacity",
    "page",
    "rankgraph",
)
