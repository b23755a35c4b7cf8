"""spark-submit [spark flags] jobs/mine.py CONF [options]: the same as `armspark mine`."""

import sys

from armspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["mine", *sys.argv[1:]]))
