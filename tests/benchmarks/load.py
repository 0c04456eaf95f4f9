"""One shuffled epoch through dscli's Loader. Usage: load.py FILE CACHE [mix [LIST]]

With `mix`, it draws from three parts of the file, by shares of records or of the items in LIST.
"""

import sys

import dscli

path, cache, *mixing = sys.argv[1:]
rows = dscli.read(path)
if mixing:
    first, *others = rows.take(skip=80_000), rows.take(50_000, skip=30_000), rows.take(30_000)
    rows = first.mix(*others, weights=[0.6, 0.2, 0.2], weigh_by=mixing[1] if mixing[1:] else None)
loader = dscli.Loader(rows, global_batch_size=64, cache=cache)
print(sum(len(batch["id"]) for batch in loader))
