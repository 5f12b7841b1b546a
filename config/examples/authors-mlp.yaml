# The one-hidden-layer runs with the settings of the authors' code, which differ from their text: 12,000 examples a
# split, and less weight decay on Fashion-MNIST.
experiments:
  authors_mnist: &authors
    dataset: mnist
    arch: mlp
    widths: [1, 3, 10]
    splits: 5
    seeds: 1
    training: {epochs: 200, lr_decay_every: 100}

  authors_fashion:
    <<: *authors
    dataset: fashion_mnist
    training: {epochs: 200, lr_decay_every: 100, weight_decay: 1e-5}
