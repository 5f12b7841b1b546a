"""Convolution, batch norm, shortcut and ReLU for narrow networks on a CPU, in Numba."""
