# What convoy needs to be built and tested, without root. tools/quickstart and tools/test use this
# file where apt cannot be used, and read one package a line. See docs/installing.md.
name: convoy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=14  # the newest that CUDA 12 takes
  - gxx=14
  - conda-gcc-specs  # so that programs find these libraries with no environment activated
  - binutils
  - pkg-config
  - cmake>=3.24
  - ninja
  - ccache
  - openmpi=5  # leave this out to use the site's own MPI
  - hdf5=1.14.*=nompi*
  - onednn=3.*=omp*
  - libboost-devel
  - fmt
  - spdlog
  - tomlplusplus
  - nlohmann_json
  - eigen
  - libhwloc
  - xxhash
  - libutf8proc
  - pcre2
  - libjpeg-turbo
  - libpng
  - zlib
  - zimg
  - libarchive
  - libtiff>=4.5
  - pugixml
  - giflib
  - libwebp-base
  - liblzf
  - libonnx
  # For the dataset recipes and the tests.
  - curl
  - unzip
  - catch2=3
  - python>=3.11
  - pytest
  - pytest-xdist
  - hatchling
  - h5py
  - numpy
  - nibabel
  - pillow
  - tifffile
  - git
  - shellcheck
