"""Random streams, one per path, that give the same bits on every processor."""
