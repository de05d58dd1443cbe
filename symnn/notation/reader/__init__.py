"""Reads LaTeX as people type it into syntax trees, guided by a model's symbols and shapes.

`tokens` and `macros` give TeX's tokens, `markup` keeps what has mathematical meaning, `layout` cuts
it into equations, and `typeset` parses each side without knowing any model. `readings` then lists
what a pair of sides can mean, by running `interpreter` for each way to settle its ambiguities.
"""
