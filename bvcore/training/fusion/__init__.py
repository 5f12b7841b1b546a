"""Several models as one network. ``rewriting`` derives it from ``layers``; ``narrow`` swaps in our own ``kernels``."""
