import sys

from swank_bridge.cli import main

sys.exit(main())
