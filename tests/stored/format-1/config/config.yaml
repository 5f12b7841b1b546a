experiments:
  main:
    dataset: {path: my.npz}
    arch: mlp
    widths: 2
    seeds: 1
    keep_epochs: 1
    test_sets: [test, {name: shifted, path: shifted.npz}]
    training: {epochs: 2}
