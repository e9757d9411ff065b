import sys

from ckmeans.cli import main

sys.exit(main())
