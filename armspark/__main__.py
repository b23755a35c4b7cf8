import sys

from armspark.cli import main

sys.exit(main())
