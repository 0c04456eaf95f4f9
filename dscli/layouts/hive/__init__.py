"""Hive partitions: folders such as lang=en, whose names are columns of the files below them."""
