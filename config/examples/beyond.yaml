# The four analyses of docs/beyond.md, on MNIST.
experiments:
  beyond:
    dataset: mnist
    arch: mlp
    widths: [1, 2, 3, 5, 10, 30, 100]
    splits: 5
    seeds: 4
    train_size: 10000
    training: {epochs: 200, lr_decay_every: 100}
    replicates: 3
    keep_epochs: [1, 2, 5, 10, 20, 50, 100]
    per_example: true
    ensembles: [2, 5, 20]
