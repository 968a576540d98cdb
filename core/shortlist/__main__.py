"""Entry point for `python -m shortlist`."""

import sys

from shortlist.cli import main

if __name__ == "__main__":
    sys.exit(main())
