"""`python -m omicsint`."""

import sys

from omicsint._frontends.cli import main

if __name__ == "__main__":
    sys.exit(main())
