"""The parts of `matrix_form`: from an index expression back to a syntax tree."""
