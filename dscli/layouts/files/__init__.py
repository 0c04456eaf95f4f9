"""Plain files and shard sets, with their sidecars."""
