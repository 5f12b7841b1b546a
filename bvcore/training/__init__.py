"""One training engine for CPU and GPU.

``engine.train`` needs no workflow. ``job`` adds what a cluster needs: locks, checkpoints and the store.
"""
