"""Runs a job's script. Collecting garbage while libraries load would add a sixth to their time."""

import gc
import runpy
import sys

if __name__ == "__main__":  # workers that a user's module starts import this file again
    gc.disable()  # until the script enters `job`
    del sys.argv[0]
    try:
        runpy.run_path(sys.argv[0])
    except KeyboardInterrupt:
        sys.exit(130)
