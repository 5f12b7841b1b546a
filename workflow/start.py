"""Runs a job's script. Collecting garbage while libraries load would add a sixth to their time."""

import gc
import runpy
import sys

gc.disable()  # until the script enters `job`
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
