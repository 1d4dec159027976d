"""`python -m kerasish`, which is the `kerasish` command."""

import sys

from kerasish.cli import main

if __name__ == "__main__":
    sys.exit(main())
