#!/usr/bin/env bash
# usage: datasets/mnist.sh [SOURCE] [flags of convoy convert]
# Makes mnist.h5, with the splits train and test. SOURCE is a folder with the four IDX files.
# Without it they are downloaded (11 MB).
set -euo pipefail
# shellcheck source=datasets/common.sh
source "$(dirname "$0")/common.sh" "$@"

if [[ -z $source ]]; then
  source=$downloads/mnist
  download "$source" \
    https://ossci-datasets.s3.amazonaws.com/mnist/{train,t10k}-{images-idx3,labels-idx1}-ubyte.gz
fi
convert mnist "$source"
