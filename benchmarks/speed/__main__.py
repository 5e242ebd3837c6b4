"""`python -m benchmarks.speed [PART...]` prints each time beside its baseline's."""

import sys
from importlib import import_module

import pandas as pd

from benchmarks.common import show

PARTS = ("spacey", "expression", "store", "screens", "pages")


def main(*parts):
    for part in parts or PARTS:
        show(f"Speed: {part}", pd.DataFrame(import_module(f"benchmarks.speed.{part}").rows()).set_index("work"), 4)


if __name__ == "__main__":
    main(*sys.argv[1:])
