"""spark-submit [spark flags] jobs/rules.py CONF [options]: the same as `armspark rules`."""

import sys

from armspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["rules", *sys.argv[1:]]))
