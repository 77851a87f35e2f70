#!/usr/bin/env python3
"""The same as `mmcanon test`."""

import sys

from mmcanon.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
