"""Background models: from a frame and its features to a mask."""
