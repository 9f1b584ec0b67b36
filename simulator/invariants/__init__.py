"""Checks the invariants, which must hold in every run.

All of them are judged from the fabric and from the stored objects. Nothing here may import the
planner, or a mistake in it would be made twice and go unseen; import-linter checks that.
"""
