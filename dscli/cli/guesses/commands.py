# ruff: noqa: E501
"""Commands of Unix, xsv, Miller, pandas, SQL, `datasets` and tf.data, and ours for each."""

import os

from dscli.cli.options import all_parameters, parameters_in
from dscli.cli.registry import COMMANDS
from dscli.cli.topics import topics
from dscli.runtime.errors import suggestion

# Each part in backticks follows the word dscli. The tests run them all.
INSTEAD = {
    "tail last": "`take INPUT --skip K` gives all after the first K, and `count INPUT` how many there are",
    "tac reverse": "`select INPUT --enumerate F then sort --by F --reverse` turns the order round",
    "show view print peek preview less more first display dump table pretty read load open": "`head INPUT` prints the first records",
    "limit top_n": "`head INPUT -n N` keeps the first N",
    "skip slice offset nth": "`take INPUT --skip K -n N` keeps N records after the first K",
    "decimate": "`take INPUT --step N` keeps one record in every N",
    "top nlargest": "`sort INPUT --by F --reverse then head -n N` keeps the largest",
    "stats stats1 describe summary summarize profile mean avg min max histogram": "`inspect INPUT --all` gives each field's counts, range and mean",
    "schema info headers header columns dtypes features meta metadata file ls list keys element_spec": "`inspect INPUT` shows the files, the fields and their types",
    "plot report html": "`inspect INPUT --html PAGE` writes a page of charts",
    "wc len length size shape nrows num_rows cardinality": "`count INPUT` prints the number of records",
    "frequency freq value_counts count_distinct most_frequent": "`count INPUT --by F` counts each value",
    "sum total agg aggregate reduce": "`count INPUT --by F --sum G` adds up G for each F",
    "groupby group_by group_by_window nest": "`group INPUT --by F` collects each key's records, and `count INPUT --by F` counts them",
    "validate verify lint test fsck assert": "`check INPUT` lists every fault, and `check INPUT --require EXPR` tests each record",
    "checksum md5sum sha256sum hash lock": "`check INPUT --write-lock LOCK` records the counts and checksums",
    "compare cmp equals": "`diff INPUT OTHER` compares by value",
    "comm intersect leak decontaminate": "`overlap INPUT OTHER` finds shared records, and `join INPUT OTHER --on F --how anti` drops them",
    "fix salvage": "`repair INPUT -o OUTPUT` copies the sound records",
    "merge combine": "`concat INPUT OTHER` gives one after the other, and `join INPUT OTHER --on F` matches them by a key",
    "union stack concatenate concatenate_datasets vstack unsparsify": "`concat INPUT OTHER --union` gives one after the other, whatever their fields",
    "append insert": "`concat INPUT -o OUTPUT --append` adds to a file",
    "paste hstack add_column": "`zip INPUT OTHER` puts them side by side",
    "lookup left_join": "`join INPUT OTHER --on F --how left` adds the other's fields",
    "interleave interleave_datasets sample_from_datasets blend": "`mix INPUT OTHER --weights 3,1 -n N` draws from both, and `concat INPUT OTHER --cycle-length 2` takes turns",
    "cp copy export save write to fmt format save_to_disk to_csv to_json to_parquet to_tfrecord import": "`convert INPUT -o OUTPUT` writes the format that the name tells",
    "gzip compress zstd gunzip decompress zcat": "`convert INPUT -o OUTPUT --compress gzip` compresses, and any command reads compressed files",
    "shard reshard repartition chunk": "`concat INPUT --shards N -o OUTPUT` writes N files",
    "train_test_split random_split holdout partition": "`split INPUT --into train=90,test=10 -o '{split}.jsonl'` deals records into parts",
    "uniq unique distinct drop_duplicates dedupe deduplicate": "`dedup INPUT` keeps the first of equal records, and `count INPUT --by F` lists a field's values",
    "rename rename_column rename_columns mv label": "`select INPUT --rename OLD=NEW` renames a field",
    "cut project pick keep select_columns jq": "`select INPUT --keep F,G` keeps some fields",
    "drop remove rm delete remove_columns": "`select INPUT --drop F,G` drops fields, and `filter INPUT --where EXPR` keeps some records",
    "put assign mutate set update add compute eval with_columns awk": "`select INPUT --set 'F=G * 2'` computes a field",
    "sed replace sub gsub tr": """`select INPUT --set 'F=sub("old", "new", F)'` replaces a pattern""",
    "enumerate enum nl": "`select INPUT --enumerate F` numbers the records",
    "apply transform flat_map": "`map INPUT --function FILE.py:NAME` calls your function",
    "where query sql find": "`filter INPUT --where EXPR` keeps the records that pass",
    "grep search rg": """`filter INPUT --where 'matches("pattern", F)'` keeps the records that match""",
    "dropna drop_nulls": "`filter INPUT --where 'F is not None'` drops the records without F",
    "fillna fill fill_null fill_empty": "`concat INPUT --fill G=0` replaces missing values",
    "cast astype cast_column": "`concat INPUT --cast G=float32` converts a field",
    "order order_by orderby sort_values sort_by arrange": "`sort INPUT --by F` sorts",
    "shuf randomize permute": "`shuffle INPUT` puts the records in a random order",
    "subsample downsample subset random": "`sample INPUT -n N` draws N records",
    "balance oversample undersample rejection_resample": "`sample INPUT --balance F` keeps equally many of each class",
    "explode unnest ungroup flatten": "`unbatch INPUT` makes a record of each item of the lists",
    "pad padded_batch collate": "`batch INPUT --size N --pad` pads the lists of each batch",
    "window rolling": "`batch INPUT --size N --step 1` gives windows that slide",
    "normalize standardize scale class_encode_column factorize": "`inspect INPUT --write-stats STATS` and then `encode INPUT --stats STATS --ids F --standardize G` do it",
    "tokenise": "`tokenize INPUT --tokenizer TOKENIZER` makes ids of text",
    "detokenize decode": "`head TOKENS --tokenizer TOKENIZER` shows tokens as text",
    "crop augment flip thumbnail": "`resize IMAGES --size 224x224` scales and crops images",
    "download fetch get pull load_dataset": "`convert INPUT -o OUTPUT` also reads a URL, such as hf://datasets/OWNER/NAME",
    "explain plan": "`head INPUT --explain` prints the steps, as any command does with that option",
    "version": "`--version` prints it",
    "man usage commands": "`--help` lists the commands",
}  # fmt: skip
_SUBJECTS = {
    "input inputs read fields": "reading",
    "output outputs write": "writing",
    "expr where syntax functions": "expressions",
    "then chain chains options memory threads completion": "running",
    "csv tsv json jsonl parquet arrow tfrecord npy npz compression": "formats",
    "errors codes exit": "exit-codes",
}


def instead_of_command(name: str) -> str:
    """The end of a message about a command that we lack."""
    if name.lower() in COMMANDS:
        return f"; did you mean '{name.lower()}'?"
    if ours := _known(name):
        return ours
    if name in topics():
        return f"; it is a topic of the help: `dscli help {name}`"
    if os.path.exists(name) or "." in name or "/" in name:
        return f"; a command comes before its inputs, as in `dscli head {name}`"
    if len(words := name.split()) > 1:
        if words[0] in COMMANDS and " from " not in name.lower():
            return "; leave out the quotes around the command"
        return "; there is no SQL, but commands chain, as in " + _spelt(
            "`filter INPUT --where EXPR then select --keep F,G then head`"
        )
    return _nearest(name, list(COMMANDS)) or "; `dscli --help` lists them"


def instead_of_subject(name: str) -> str:
    """Likewise for `dscli help NAME`, which may also be asked about an option."""
    topic = next((ours for names, ours in _SUBJECTS.items() if name in names.split()), None)
    flag = f"--{name.lstrip('-')}"
    homes = {
        **{key: parameters_in(each.groups) for key, each in topics().items()},
        **{key: all_parameters(each) for key, each in COMMANDS.items()},
    }
    having = (key for key, own in homes.items() if any(flag in each.option.names for each in own))
    if topic := topic or next(having, None):
        return f"; see `dscli help {topic}`"
    nearest = _known(name) or _nearest(name, [*COMMANDS, *topics()])
    return nearest or f"; the topics are {', '.join(topics())}"


def _known(name: str) -> str:
    key = name.lower().replace("-", "_")
    return next(
        (f"; {_spelt(ours)}" for names, ours in INSTEAD.items() if key in names.split()), ""
    )


def _nearest(name: str, known: list[str]) -> str:
    """Only a slip of the finger: another word that looks alike would mislead."""
    from difflib import get_close_matches

    return suggestion(name, get_close_matches(name, known, n=1, cutoff=0.7))


def _spelt(hint: str) -> str:
    parts = hint.split("`")
    parts[1::2] = [f"dscli {part}" for part in parts[1::2]]
    return "`".join(parts)
