"""Ways to write a formula: matrix form, LaTeX and SymPy."""
