"""Each call that only POSIX has, or that macOS or Windows does otherwise. Lint bans them elsewhere.

The forwarder imports this package, so this file imports next to nothing.
"""

import sys

LINUX = sys.platform == "linux"
MACOS = sys.platform == "darwin"
