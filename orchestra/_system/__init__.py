"""What differs by operating system. Other code asks `system`, and never which system it is on.

The worker uses it too, so it needs only the standard library.
"""

import sys

from orchestra._system.interface import System

if sys.platform == "win32":
    from orchestra._system.windows import Windows as _Here
elif sys.platform == "darwin":
    from orchestra._system.macos import MacOS as _Here
else:
    from orchestra._system.linux import Linux as _Here

system: System = _Here()
