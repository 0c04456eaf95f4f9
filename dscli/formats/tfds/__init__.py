"""The metadata of a TFDS folder: dataset_info.json, features.json and label files."""
