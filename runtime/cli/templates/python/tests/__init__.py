"""Run these with `python3 -m unittest`, or with pytest. `wharfie build` renews what is in `.wharfie`."""

import sys
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1] / each) for each in ("src", ".wharfie/sdk", ".wharfie/packages/site")]
