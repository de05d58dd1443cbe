"""Ready-made networks and layers, as forward equations only."""
