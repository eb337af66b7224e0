"""The page that shows a live run in a browser, and its controls."""
