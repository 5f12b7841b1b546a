# Every experiment and figure of Yang et al., "Rethinking Bias-Variance Trade-off for Generalization of Neural
# Networks" (ICML 2020). docs/paper.md maps the figures to targets, and docs/science.md lists our readings of the text.
theory: true

experiments:
  mainline: &mainline
    dataset: cifar10
    arch: resnet34
    widths: [2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 24, 32, 64]
    splits: 2
    seeds: 3
    train_size: 25000
    training: {epochs: 500, lr_decay_every: 200}

  resnext:
    <<: *mainline
    arch: resnext29
    widths: [2, 3, 4, 8, 12, 16, 20, 24, 32, 40, 64, 128]

  vgg: &five_splits
    <<: *mainline
    arch: vgg11
    splits: 5
    seeds: 1
    train_size: 10000
    training: &long {epochs: 1000, lr_decay_every: 400}

  cross_entropy:
    <<: *five_splits
    arch: resnet34
    seeds: 4
    first_seeds: true
    training: {<<: *long, loss: cross_entropy}

  mnist: &mnist
    <<: *five_splits
    dataset: mnist
    arch: mlp
    widths: [1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100]
    training: {epochs: 200, lr_decay_every: 100}

  fashion_mnist:
    <<: *mnist
    dataset: fashion_mnist

  cifar100:
    <<: *five_splits
    dataset: cifar100
    arch: resnet34
    headline_loss: mse
    training: {<<: *long, loss: cross_entropy}

  label_noise:
    <<: *five_splits
    arch: resnet34
    label_noise: [0, 0.1, 0.2]

  small_train:
    <<: *five_splits
    arch: resnet34
    splits: 20
    train_size: 2500

  weight_decay:
    <<: *five_splits
    arch: resnet34
    training: {<<: *long, weight_decay: 1e-4}

  depth: &depth
    <<: *mainline
    arch: [resnet18, resnet34, resnet50]

  ood:
    <<: *depth
    test_sets: [test, cifar10c]

  depth_bottleneck:
    <<: *mainline
    arch: [resnet26b, resnet38b, resnet50b]

  depth_vgg:
    <<: *mainline
    arch: [vgg9, vgg11, vgg13]

  estimator_error:
    <<: *five_splits
    arch: resnet18
    seeds: 5
    train_size: 5000
    pool: [first_half, second_half]
    first_seeds: true

figures:
  figure-02: {experiment: mainline, caption: "ResNet34 on CIFAR-10: bias² falls, and variance rises and falls."}
  figure-03a: {experiment: resnext, panels: decomposition, caption: Another architecture.}
  figure-03b: {experiment: cross_entropy, panels: decomposition, caption: Another loss.}
  figure-03c: {experiment: mnist, panels: decomposition, caption: Another data set.}
  figure-04: {experiment: label_noise, panels: [bias2, variance, error], caption: The effect of label noise.}
  figure-05a:
    experiment: ood
    panels: decomposition
    where: {arch: resnet34, test_set: cifar10c}
    caption: ResNet34 tested on corrupted images.
  figure-05b: {experiment: depth, panels: bias2, caption: Bias² at three depths.}
  figure-05c: {experiment: depth, panels: variance, caption: Variance at three depths.}
  figure-07: {experiment: resnext, caption: ResNeXt29 in full.}
  figure-08: {experiment: vgg, caption: VGG11.}
  figure-09: {experiment: cross_entropy, panels: [variance, error], caption: Training with cross-entropy.}
  figure-10: {experiment: fashion_mnist, caption: One hidden layer on Fashion-MNIST.}
  figure-11: {experiment: cifar100, caption: "CIFAR-100, trained with cross-entropy and decomposed by squared error."}
  figure-12: {experiment: label_noise, where: {label_noise: 0}, caption: Five splits instead of two.}
  figure-13: {experiment: small_train, caption: Twenty small splits.}
  figure-14: {experiment: weight_decay, caption: Less weight decay.}
  figure-15: {experiment: label_noise, panels: risk, caption: Risk under label noise.}
  figure-16:
    experiment: label_noise
    loss: zero_one
    panels: [decomposition, variance]
    where: {label_noise: 0}
    caption: The decomposition of the error rate.
  figure-17:
    experiment: estimator_error
    first_seeds: true
    panels: [bias2, variance]
    caption: Estimates from two disjoint halves of the pool, by the number of seeds.
  figure-18:
    experiment: cross_entropy
    first_seeds: true
    panels: [bias2, variance, risk]
    caption: The estimator for cross-entropy, by the number of seeds.
  figure-19:
    experiment: ood
    panels: [bias2, variance, error]
    where: {test_set: cifar10c}
    caption: Three depths tested on corrupted images.
  figure-20: {experiment: depth_bottleneck, panels: [bias2, variance], caption: Depth with bottleneck blocks.}
  figure-21: {experiment: depth_vgg, panels: [bias2, variance], caption: Depth in VGG.}
