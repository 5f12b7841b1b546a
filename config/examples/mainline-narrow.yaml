# The two narrowest networks of the paper's Figure 2, with its full recipe. A CPU can train them in a few hours.
experiments:
  mainline:
    dataset: cifar10
    arch: resnet34
    widths: [2, 3]
    seeds: 2
