#!/usr/bin/env bash
# A short tour of dscli over the sample data. It writes only to a temporary folder.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")"/. "$work"
cd "$work"

show() {
  printf '\n$ %s\n' "$1"
  bash -o pipefail -c "$1"
}

show 'dscli split photos --into train=90,val=10 --stratify label \
    --tfds shapes --supervised image,label -o tfds && dscli count tfds --per-file'
show 'dscli concat sales.csv -o sales.parquet && dscli head sales.parquet -n 2'
show 'dscli zip image=images.npy label=labels.npy captions.jsonl then shuffle \
    then split --into train=90,val=10 --stratify label --shards 2 -o "out/{split}.tfrecord"'
show 'dscli count out --per-file'
show 'dscli inspect out/train.tfrecord@2'
show 'dscli group out/val.tfrecord@2 --fields label,id --by label'
show 'dscli batch shapes.tfrecord@2 --fields id,tokens --size 2 --pad | head -2'
show 'dscli concat shapes.tfrecord@2 --fields image -o again.npy && dscli diff images.npy again.npy'
show 'dscli check out --write-lock data.lock && dscli check out --lock data.lock'

if dscli tokenize crawl.jsonl --tokenizer tokenizer.json then head -n 0 2>/dev/null; then # an extra
  show 'dscli dedup crawl.jsonl --near text then tokenize --tokenizer tokenizer.json --eos 0 \
    then pack --length 128 -o packed.tfrecord'
fi
