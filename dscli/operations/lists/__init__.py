"""What batch, group and unbatch share: transposing, buckets and padding."""
