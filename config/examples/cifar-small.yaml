# Depth, label noise and corrupted test images on CIFAR-10, small enough for a CPU. The models are far from converged.
experiments:
  small_depth: &small
    dataset: cifar10
    arch: [resnet18, resnet34, resnet50]
    widths: [2, 4, 8]
    splits: 3
    seeds: 1
    train_size: 4096
    training: {epochs: 12, lr_decay_every: 10}

  small_noise:
    <<: *small
    arch: resnet18
    label_noise: [0, 0.2, 0.4]

  small_ood:
    <<: *small
    arch: resnet18
    test_sets: [test, cifar10c]
    corruptions: [brightness, contrast, pixelate]
