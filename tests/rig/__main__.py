"""Let a shell use OpenVINO's CPU on any x86-64: `eval "$(PYTHONPATH=tests python -m rig)"`."""

import shlex
import sys

from rig import Unavailable, openvino_environment

try:
    for name, value in openvino_environment().items():
        print(f"export {name}={shlex.quote(value)}")
except Unavailable as reason:
    sys.exit(f"error: {reason}")
