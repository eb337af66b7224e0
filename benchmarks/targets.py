"""Hold the figures of `stereofg bench --json FILE` against the project's speed targets.

python benchmarks/targets.py FILE
"""

import json
import sys
from fnmatch import fnmatch
from pathlib import Path

from stereofg.cli.console import print_table

# Patterns for the work, the peer, the size and the threads, and the least ratio of the peer's time to ours.
TARGETS = [
    (("* stereo, * disparities", "Stereo*", "*", "*"), 2.0),
    (("fused, stereo*", "StereoSGBM*", "320x240", "1"), 3.5),
    (("fused, stereo*", "StereoSGBM*", "320x240", "2"), 2.5),
    (("fused, stereo*", "StereoSGBM*", "*", "*"), 2.0),
    (("fused, one camera*", "KNN", "320x240", "1"), 1.0),
    (("fused, one camera*", "MOG2", "1???x*", "1"), 2.0),
    (("fused, one camera*", "SuBSENSE", "*", "*"), 10.0),
    (("segment", "the API*", "*", "*"), 1 / 1.3),
    (("segment --right", "the API*", "*", "*"), 1 / 1.3),
]


def main(report: Path) -> None:
    rows = []
    for timing in json.loads(report.read_text(encoding="utf-8"))["timings"]:
        case = [str(timing[name]) for name in ("work", "peer", "size", "threads")]
        if target := next((least for patterns, least in TARGETS if all(map(fnmatch, case, patterns))), None):
            ratio = timing["ratio"]
            rows.append([*case, f"{ratio:.2f}", f"{target:.2f}", "met" if ratio >= target else "MISSED"])
    print_table(("Work", "Peer", "Size", "Threads", "Ratio", "Target", ""), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
