"""Numeric functions, generated from index equations."""
