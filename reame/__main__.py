import sys

from reame.cli import main

sys.exit(main())
