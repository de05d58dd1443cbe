"""Derivatives of index equations, and the rewrites that make them short."""
