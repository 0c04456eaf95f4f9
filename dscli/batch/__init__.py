"""A batch of records in its two forms, and what holds, sorts and converts batches."""
