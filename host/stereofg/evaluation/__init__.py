"""Scoring masks against ground truth, by the rules of changedetection.net."""

PEERS = ("mog2", "knn")
