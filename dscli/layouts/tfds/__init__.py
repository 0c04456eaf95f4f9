"""TFDS folders: dataset_info.json, features.json, label files and shards."""
