# Two widths of the paper's Figure 2. The figure mainline-published shows them beside the published values.
experiments:
  mainline:
    dataset: cifar10
    arch: resnet34
    widths: [2, 10]
