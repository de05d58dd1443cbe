"""The parts of `latex`: from a syntax tree to LaTeX."""
