"""Limits on LaTeX, far above real use. `docs/documents.md` lists them."""

MACRO_TOKENS = 10_000  # made by one use of a macro, with the macros that it uses
DOCUMENT_MACRO_TOKENS = 1_000_000  # made by all uses in a document
FORMULA_TOKENS = 20_000  # between one pair of delimiters
SIDE_TOKENS = 2_000  # on one side of an equation
NESTING = 30  # levels of brackets and arguments
NUMBER_DIGITS = 50
READINGS = 200  # ways to settle the ambiguities of one equation
UNROLLED_TERMS = 2_000  # in the sums over layers of one equation
