#!/usr/bin/env bash
# usage: datasets/cifar10.sh [SOURCE] [flags of convoy convert]
# Makes cifar10.h5, with the splits train and test. SOURCE is a folder or an archive, either of the
# binary batches or of image files in <split>/<class>/. Without it the batches are downloaded
# (170 MB).
set -euo pipefail
# shellcheck source=datasets/common.sh
source "$(dirname "$0")/common.sh" "$@"

if [[ -z $source ]]; then
  download "$downloads" https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz
  source=$downloads/cifar-10-binary.tar.gz
fi
convert cifar10 "$source"
