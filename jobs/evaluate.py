"""spark-submit [spark flags] jobs/evaluate.py CONF [options]: the same as `armspark evaluate`."""

import sys

from armspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
