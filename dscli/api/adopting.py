"""Giving existing shards the metadata of a TFDS folder."""

from dataclasses import replace

from dscli.api.request import ReadRequest
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions


def adopt(
    request: ReadRequest, name: str, *, as_split: str | None = None, force: bool = False
) -> dict[str, int]:
    """Writes the metadata beside the shards, and returns the number of records in each split."""
    from dscli.layouts.tfds import adoption

    options = replace(request.options, every_split=True)
    plain = ReadOptions(format=options.format, ordered=options.ordered, every_split=True)
    typing = replace(plain, cast=options.cast, scalars=options.scalars, schema=options.schema)
    config = request.config
    selects = config.input_context or config.repeat_filenames or config.add_tfds_id
    if options != typing or selects or config.shuffle_files:
        raise UsageError(
            "adopt describes whole files as they are; "
            "of the read options it takes --cast, --scalars, --schema and --ordered"
        )
    request = replace(request, config=ReadConfig(assert_cardinality=config.assert_cardinality))
    stored = replace(request, options=plain).together()._stream
    typed = stored if typing == plain else replace(request, options=typing).together()._stream
    return adoption.adopt(stored, typed, name, as_split, force)
