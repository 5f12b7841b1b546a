"""Convolution, batch norm, shortcut and ReLU on a GPU, in Triton.

Images lie in memory as (channels, rows, columns, batch). A *line* is 128 examples of one channel at one pixel, so every
load is wide and aligned however narrow the network is. Shapes are arguments, and so a few compiled kernels serve all.
"""

import os

os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # Triton 3.9 warns that 3.10 will no longer fuse multiply-adds
