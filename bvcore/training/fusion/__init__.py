"""Several models as one network. ``rewriting`` derives it from ``layers``; ``chains`` swaps in our own kernels."""
