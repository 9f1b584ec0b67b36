"""Elastic Jobs: their sizes, their policy, their record and their replacement."""
