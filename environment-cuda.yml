# What the GPU engine needs besides environment.yml. See docs/installing.md.
name: convoy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=12  # 13 cannot build for V100s, and needs a newer driver
  - cuda-nvcc
  - cuda-cudart-dev
  - libcublas-dev
  - cudnn=9.10  # 9.11 dropped V100s
  - nccl>=2.18
