# The demo: a one-hidden-layer network on scikit-learn's 8 × 8 digits. README.md in this folder lists every setting.
device: cpu # networks this small need no GPU
experiments:
  digits:
    dataset: digits
    arch: mlp
    widths: [1, 2, 3, 4, 6, 10, 24, 64]
    splits: 4
    seeds: 8
    training: {epochs: 200, batch_size: 64, lr: 0.5, weight_decay: 1e-4}
