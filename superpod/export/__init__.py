"""`superpod export`: the tree of tiers, in the formats of schedulers other than Volcano."""
