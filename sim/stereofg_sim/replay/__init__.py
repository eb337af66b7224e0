"""A board in software, fast enough to stand in for a real one at full rate: it replays replies that it has recorded."""
