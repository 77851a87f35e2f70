#!/usr/bin/env python3
"""The same as `mmcanon train`."""

import sys

from mmcanon.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
