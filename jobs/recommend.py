"""spark-submit [spark flags] jobs/recommend.py CONF [options]: the same as `armspark recommend`."""

import sys

from armspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["recommend", *sys.argv[1:]]))
