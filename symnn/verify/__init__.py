"""Decides whether a formula is right, and finds where it is wrong."""
