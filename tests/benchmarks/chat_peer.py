"""`datasets.map` with `apply_chat_template`, in batches and on every core.

Usage: chat_peer.py CHATS TOKENIZER OUT. It prints the seconds of work, imports excluded, and the
count of chats. It makes no labels, as the template has no marks, and writes only its cache.
"""

import os
import sys
import time

import datasets
from transformers import AutoTokenizer

chats, name, out = sys.argv[1:]
datasets.disable_progress_bars()
tokenizer = AutoTokenizer.from_pretrained(name)
start = time.perf_counter()
made = datasets.Dataset.from_parquet(chats, cache_dir=out).map(
    lambda batch: {"tokens": tokenizer.apply_chat_template(batch, return_dict=False)},
    batched=True,
    input_columns="messages",
    remove_columns="messages",
    new_fingerprint="bench",
    num_proc=os.cpu_count(),
)
print(time.perf_counter() - start, len(made))
