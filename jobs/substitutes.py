"""spark-submit [spark flags] jobs/substitutes.py CONF [options]: the same as `armspark substitutes`."""

import sys

from armspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["substitutes", *sys.argv[1:]]))
