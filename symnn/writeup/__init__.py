"""Documents that present a derivation."""
