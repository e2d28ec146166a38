#!/usr/bin/env bash
# usage: datasets/coco-inpainting.sh [SOURCE] [flags of convoy convert]
# Makes coco.h5: MS COCO's photos at 64x64 with their captions, in the splits train and val.
# The photos stay whole, without a hole cut into them.
# SOURCE is a folder with train2014 and val2014, or those of another year, as folders or zip files,
# and with annotations/ or its zip file. Without it the 2014 files are downloaded (20 GB).
set -euo pipefail
# shellcheck source=datasets/common.sh
source "$(dirname "$0")/common.sh" "$@"

upstream=https://s3.amazonaws.com/images.cocodataset.org

if [[ -z $source ]]; then
  source=$downloads/coco
  download "$source" "$upstream"/zips/{train,val}2014.zip \
    "$upstream/annotations/annotations_trainval2014.zip"
fi

# Sets `captions` to the file for a set such as train2014. SOURCE may be read-only.
find_captions() {
  local name=annotations/captions_$1.json archive=$source/annotations_trainval${1: -4}.zip
  captions=$source/$name
  [[ -f $captions ]] && return
  [[ -f $archive ]] || die "there is neither $captions nor $archive"
  command -v unzip >/dev/null || install_packages unzip
  mkdir -p "$downloads/coco-captions"
  unzip -q -o -j "$archive" "$name" -d "$downloads/coco-captions"
  captions=$downloads/coco-captions/captions_$1.json
}

shopt -s nullglob
for split in train val; do
  found=("$source/$split"20[0-9][0-9]{,.zip})
  ((${#found[@]} > 0)) || die "$source has no folder or zip file such as ${split}2014"
  find_captions "$(basename "${found[0]}" .zip)"
  flags+=(--split "$split=${found[0]}" --captions "$captions")
done

default_size 64
convert coco
