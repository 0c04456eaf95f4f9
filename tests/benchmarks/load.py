"""One shuffled epoch through dscli's Loader. Usage: load.py FILE CACHE"""

import sys

import dscli

loader = dscli.Loader(dscli.read(sys.argv[1]), global_batch_size=64, cache=sys.argv[2])
print(sum(len(batch["id"]) for batch in loader))
