#!/usr/bin/env bash
# usage: datasets/imagenet.sh SOURCE [flags of convoy convert]
# Makes imagenet.h5, with the splits train and val, at --size 256 unless you give another.
# SOURCE is one of:
#   a folder with train/<class>/ and val/<class>/
#   Tiny ImageNet's folder, whose val/ has val_annotations.txt (give --size 64)
#   Kaggle's download, unpacked, with ILSVRC/ and LOC_val_solution.csv
set -euo pipefail
# shellcheck source=datasets/common.sh
source "$(dirname "$0")/common.sh" "$@"

[[ -n $source ]] || die "ImageNet cannot be downloaded without an account; give the folder of your copy"

if [[ -f $source/LOC_val_solution.csv ]]; then
  # Each row has a class, and then its boxes. The table stays, since a queued conversion reads it later.
  mkdir -p "$downloads"
  cut -d ' ' -f 1 "$source/LOC_val_solution.csv" >"$downloads/imagenet_val.csv"
  flags+=(--labels "$downloads/imagenet_val.csv")
  source=$source/ILSVRC/Data/CLS-LOC
elif [[ -f $source/val/val_annotations.txt ]] && ! has_flag --labels; then
  # Each row has a file, its class, and a box.
  flags+=(--labels "$source/val/val_annotations.txt" --label-column 2)
fi
[[ -d $source/train && -d $source/val ]] || die "$source lacks the folder train or val; see --help"

default_size 256
convert imagenet --split "train=$source/train" --split "val=$source/val"
