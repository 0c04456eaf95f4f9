"""From inputs to one stream: finding files, ReadConfig, the guard, interleaving."""
