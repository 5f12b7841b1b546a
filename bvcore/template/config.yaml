# Run this study with `snakemake`, or on a cluster with `snakemake --profile profiles/slurm`.
# `bvcore schema` lists every setting.

experiments:
  my_experiment:
    dataset: digits # or mnist, fashion_mnist, cifar10, cifar100, or your own: {path: my_data.npz}
    arch: mlp # or resnet18, vgg11, …, or your own: "my_models:build"
    widths: [1, 2, 4, 8, 32]
    splits: 4 # disjoint training sets per seed
    seeds: 3 # independent partitions
    # label_noise: [0, 0.1] # a list of values gives a curve for each
    training:
      epochs: 200
      batch_size: 64
      lr: 0.5
      weight_decay: 1e-4

    # Further analyses:
    # replicates: 3 # where variance comes from
    # keep_epochs: [1, 5, 20] # when it appears
    # per_example: true # on which classes and examples
    # ensembles: [2, 5] # what averaging would gain
