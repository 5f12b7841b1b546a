# conda env create -f environment.yml
# The dependencies are listed in pyproject.toml. pip installs them, since conda-forge has no Snakemake.
name: bvcore
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .
