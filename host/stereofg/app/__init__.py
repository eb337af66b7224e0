"""A run from a source to its sinks: the one loop, the files that it writes, and the live preview."""
