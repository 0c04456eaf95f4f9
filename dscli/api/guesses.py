# ruff: noqa: E501
"""Names from `datasets`, tf.data, pandas, polars and PyTorch, and ours for each.

Only a name that is missing imports this. The tests run each part in backticks.
"""

OF_DATASET = {
    "select_columns with_fields project": '`ds.select(["text", "label"])` keeps some fields',
    "remove_columns drop drop_columns": '`ds.select(drop=["text"])` drops fields',
    "rename rename_column rename_columns": '`ds.select(rename={"text": "prompt"})` renames fields',
    "with_columns with_column assign add_column eval": '`ds.select(set={"size": "len(text)"})` computes a field, and `ds.zip(other)` adds those of another dataset',
    "enumerate with_row_index with_row_count": '`ds.select(enumerate="n")` numbers the records',
    "flatten": '`ds.select(rename={"meta/source": "source"})` moves a field out of its parent',
    "cast cast_column astype": '`dscli.read(path, cast={"label": "float32"})` converts a field',
    "fillna fill_null": '`dscli.read(path, fill={"label": 0})` replaces missing values',
    "dropna drop_nulls": '`ds.filter("label is not None")` drops the records without a field',
    "where query loc": '`ds.filter("label > 0")` keeps the records that pass',
    "flat_map map_batches map_rows map_elements transform with_transform set_transform": "`ds.map(function)` calls a function on each record, and a generator yields any number",
    "skip": "`ds.take(skip=2)` leaves out the first records",
    "limit": "`ds.take(2)` keeps the first records",
    "slice iloc": "`ds[1:3]` is a slice, and `ds[1]` a record",
    "tail last": "`ds[-2:]` is the last records",
    "first": "`ds[0]` is the first record",
    "show peek preview glimpse": "`list(ds.head())` is the first records",
    "shard split_dataset_by_node": '`ds.take(skip=0, step=2)` is one of two shares, and `ds.write("out.tfrecord", shards=2)` writes shards',
    "train_test_split random_split": '`ds.split({"train": 90, "test": 10})["train"]` is one part',
    "train test validation": '`dscli.read(folder, split="train")` reads a stored split, and `ds.split({"train": 90, "test": 10})["train"]` makes one',
    "unique drop_duplicates distinct": '`ds.dedup("label")` keeps the first of equal records, and `ds.count_by("label")` lists the values',
    "value_counts n_unique nunique": '`dict(ds.count_by("label"))` counts each value',
    "groupby group_by group_by_window": '`ds.group("label")` collects the records of each key, and `ds.count_by("label")` counts them',
    "sort_values order_by sort_by": '`ds.sort("label")` sorts',
    "merge": '`ds.join(other, "id")` matches records by a key',
    "concatenate append extend vstack union chain": "`ds.concat(ds)` gives one after the other",
    "hstack": "`ds.zip(other)` puts them side by side",
    "interleave sample_from_datasets": "`ds.mix(ds, weights=[3, 1], count=8)` draws from several datasets",
    "rejection_resample": '`ds.sample(balance="label")` keeps equally many of each class',
    "padded_batch": "`ds.batch(2, pad=True)` pads the lists of each batch",
    "ragged_batch rebatch iter iter_batches iter_slices": "`ds.batch(2)` gives batches",
    "bucket_by_sequence_length": '`ds.batch(2, bucket_by="tokens", boundaries=[8, 32], pad=True)` batches by length',
    "window rolling": "`ds.batch(2, step=1)` gives windows that slide",
    "explode": "`ds.unbatch()` makes a record of each item of the lists",
    "class_encode_column": '`ds.inspect(write_stats="stats.json")` and then `ds.encode("stats.json", ids="text")` turn categories into ids',
    "prefetch": "reads run ahead already, so leave it out; `dscli.Loader(ds, 2)` also makes its batches ahead",
    "cache snapshot persist flatten_indices": "`ds.indexed()` keeps what is costly to make again, and `ds.write(output)` stores the records",
    "with_format set_format to_torch to_dataloader dataloader loader": "records hold numpy arrays already; `dscli.Loader(ds, 2)` gives batches for a trainer, and `ds.indexed()` suits a DataLoader",
    "set_epoch state_dict load_state_dict": "`dscli.Loader(ds, 2).state_dict()` is the place in a run, and a Loader shuffles each epoch anew",
    "to_tf_dataset to_tf": "the method is as_tf_dataset",
    "to_polars": "polars.DataFrame takes a dataset as it is, as does whatever reads `ds.to_arrow()`",
    "data to_table": "`ds.to_arrow().read_all()` is an Arrow table",
    "to_list tolist to_dicts to_dict to_pylist collect rows": "`list(ds)` is all the records",
    "to_numpy numpy values": "`ds.batch(ds.count())[0]` is all the records, as arrays",
    "as_numpy_iterator iterrows iter_rows itertuples to_iterable_dataset": "`iter(ds)` gives each record, with numpy values",
    "save save_to_disk export to_parquet to_csv to_json to_jsonl to_tfrecord write_parquet write_csv write_json write_ndjson sink_parquet": '`ds.write("out.parquet")` writes the format that the name tells',
    "push_to_hub": '`ds.write("upload/train.parquet")` writes a folder that the Hub\'s own tools can upload',
    "num_rows cardinality shape size length len height": "`ds.count()` is the number of records",
    "column_names columns keys features dtypes element_spec fields": "`ds.schema` has each field's name and type",
    "describe info stats summary mean min max": "`ds.inspect(all=True)` has each field's counts, range and mean",
    "validate": "`ds.check()` lists the faults",
    "equals": "`ds.diff(other)` compares by value",
}  # fmt: skip
OF_MODULE = {
    "load_dataset load load_from_disk open Reader TFRecordDataset read_csv read_parquet read_json read_jsonl read_ndjson read_tfrecord scan_csv scan_parquet scan_ndjson from_csv from_json from_parquet from_file list_files": "`dscli.read(path)` opens a file, glob, folder or URL of any format",
    "from_dict from_list from_dicts from_pandas from_polars from_arrow from_numpy from_generator from_tensor_slices DataFrame TensorDataset": '`dscli.from_records([{"id": 1}])` takes a list or generator of records, a dict of arrays, or a table',
    "ImageFolder image_dataset_from_directory": "`dscli.read(images)` takes a folder of images, with a folder for each class",
    "DataLoader DistributedSampler": "`dscli.Loader(ds, 2)` shuffles, batches and divides among ranks",
    "concatenate_datasets ConcatDataset": OF_DATASET["concatenate append extend vstack union chain"],
    "interleave_datasets": OF_DATASET["interleave sample_from_datasets"],
    "convert": '`dscli.read(path).write("out.parquet")` converts',
}  # fmt: skip
_STEPS = "batch concat count dedup filter head inspect join map mix pack sample select shuffle sort split take tokenize write zip"
KEYWORDS = {
    "read": {
        "usecols column_names": 'fields=["id"]',
        "sep separator": 'delimiter=","',
        "dtype dtypes": 'cast={"id": "float32"}',
        "skiprows": "skip_rows=0",
        "na_values null_values": 'null=["NA"]',
        "num_proc num_workers threads": "settings=dscli.Settings(threads=2)",
        "shuffle_files read_config": "config=dscli.ReadConfig(shuffle_files=True)",
    },
    "write": {
        "overwrite mode exist_ok": "force=True",
        "format": 'to="parquet"',
        "compression": 'compress="zstd"',
        "num_shards": "shards=2",
        "max_shard_size": 'shard_size="64MB"',
    },
}


def missing_from_dataset(kind: type, name: str) -> AttributeError:
    hint = _found(OF_DATASET, name) or _found(OF_MODULE, name)
    return _error(f"'{kind.__name__}' object has no attribute '{name}'", name, hint)


def missing_from_class(kind: type, name: str) -> AttributeError:
    message = f"type object '{kind.__name__}' has no attribute '{name}'"
    return _error(message, name, _found(OF_MODULE, name))


def missing_from_module(name: str) -> AttributeError:
    hint = _found(OF_MODULE, name) or _found(OF_DATASET, name)
    if name in _STEPS.split():
        hint = f"it is a method of a dataset, as in dscli.read(path).{name}(...)"
    return _error(f"module 'dscli' has no attribute '{name}'", name, hint)


def instead_of_keyword(function: str, name: str) -> str:
    ours = _found(KEYWORDS[function], name)
    return f"; write `{ours}`" if ours else ""


def _found(table: dict[str, str], name: str) -> str | None:
    return next((hint for names, hint in table.items() if name in names.split()), None)


def _error(message: str, name: str, hint: str | None) -> AttributeError:
    """Python offers a name that looks alike only if the error has none yet."""
    return AttributeError(f"{message}; {hint}", name=name) if hint else AttributeError(message)
