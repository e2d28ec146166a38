#!/usr/bin/env bash
# usage: datasets/fashion-mnist.sh [SOURCE] [flags of convoy convert]
# Makes fashion.h5, with the splits train and test. SOURCE is a folder with the four IDX files.
# Without it they come from Debian's dataset-fashion-mnist if that is installed, or are downloaded
# (30 MB).
set -euo pipefail
# shellcheck source=datasets/common.sh
source "$(dirname "$0")/common.sh" "$@"

upstream=https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion

if [[ -z $source ]]; then
  source=/usr/share/datasets/fashion-mnist
  if [[ ! -d $source ]]; then
    source=$downloads/fashion-mnist
    download "$source" "$upstream"/{train,t10k}-{images-idx3,labels-idx1}-ubyte.gz
  fi
fi
convert fashion "$source"
