"""How a stream's rows become the Examples that TFDS features describe."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dscli import kernel
from dscli.batch.steps import Step
from dscli.formats.tfrecord.placement import (
    Dimension,
    dimension_of,
    example_node,
    leaf_placement,
    require_distinct_keys,
)
from dscli.formats.tfrecord.records import LOOSE_EXAMPLE, stored_type
from dscli.kernel import Converter, Fault, Rows, join_rows
from dscli.layouts.tfds.feature_json import class_of, settings_of
from dscli.layouts.tfds.feature_types import kept_feature
from dscli.layouts.tfds.features import FeatureSet
from dscli.layouts.tfds.folder import Folder
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import error_at, explain
from dscli.schema.conversions import converting, to_nat
from dscli.schema.features import LABEL_NAMES, class_names, has_own_classes
from dscli.schema.nodes import conformer, rounding
from dscli.schema.paths import join_path, leaves, with_type_at
from dscli.schema.types import VARIES, Type

_PLAIN_CLASSES = ("Tensor", "Scalar", "Text")


def features_for_copy(stream: Stream) -> FeatureSet | None:
    """Features under which TFDS reads the stream's rows as they are."""
    if not (stored := stored_type(stream.codec)):
        return None
    source = stream.dataset
    if isinstance(source, Folder) and source.features and source.features.schema == stored:
        return source.features
    features = FeatureSet.of(stored)
    return None if first_misplaced(stored, features.schema) else features


def first_misplaced(stored: Type, wanted: Type) -> str | None:
    """A field that Examples of one type do not hold as the other type expects it."""
    have, want = dict(_placements(stored)), dict(_placements(wanted))
    for path in {**have, **want}:
        if path not in have or path not in want:
            return path
        (how, sizes, optional), (wanted_how, wanted_sizes, may_lack) = have[path], want[path]
        if how != wanted_how or (optional and not may_lack):
            return path
        pairs = zip(sizes, wanted_sizes, strict=True)
        if any(other not in (size, VARIES) for size, other in pairs):
            return path
    return None


def _placements(schema: Type) -> Iterator[tuple[str, tuple[object, list[int], bool]]]:
    def below(node: Type, path: str, above: tuple[Dimension, ...], optional: bool) -> Iterator[Any]:
        optional = optional or node.optional
        if node.kind == "list":
            yield from below(node.item, path, (*above, dimension_of(node)), optional)
        elif node.kind == "struct":
            for name, child in node.children:
                yield from below(child, join_path(path, name), above, optional)
        else:
            how = node.kind, len(above), leaf_placement(node, above)
            yield path, (how, [size.length for size in above], optional)

    return below(replace(schema.as_record(), optional=False), "", (), False)


def _encoder(stream: Stream, conform: Converter, features: FeatureSet) -> Converter:
    node = example_node(features.schema)
    require_distinct_keys(node)
    return stream.codec.decoder().then(conform).then(kernel.encode_example(node))


def _parser(features: FeatureSet, closed: bool = True) -> Converter:
    schema = replace(features.schema, open=False) if closed else features.schema
    return kernel.decode_example(example_node(schema), False)


def fit_checker(features: FeatureSet, whose: str, *, closed: bool = True) -> Step:
    """Passes on Examples that fit `whose` features, and if `closed`, have no others."""
    parse = _parser(features, closed)

    def check(rows: Rows) -> Rows:
        try:
            parse(rows)
        except Fault as fault:
            if explain(fault).exit_code not in (1, TypeConflictError.exit_code):
                raise
            cause = f"{fault.message}: the record does not fit {whose}"
            raise error_at(TypeConflictError, fault.origin, cause, fault.field) from None
        return rows

    return check


def settled_step(stream: Stream, schema: Type, features: FeatureSet) -> Step:
    """To framed records, for features that were made from the settled `schema`."""
    for path, leaf in leaves(features.schema):
        if leaf.optional:
            schema = with_type_at(schema, path, lambda field: replace(field, optional=True))
    encode = _encoder(stream, conformer(schema, json_as_text=True), features)
    frame = kernel.frame_record()
    if stream.codec != LOOSE_EXAMPLE:
        return encode.then(frame)
    parse = _parser(features)

    def copy_where_possible(rows: Rows) -> Rows:
        encoded, runs, at = encode(rows), [], 0
        while at < len(rows):
            try:
                fitting = len(parse(rows[at:]))
            except Fault as fault:  # as when a list that is always empty has another kind
                fitting = len(fault.sound)
            runs += [rows[at : at + fitting], encoded[at + fitting : at + fitting + 1]]
            at += fitting + 1
        return frame(join_rows(runs))

    return copy_where_possible


def joining_step(stream: Stream, features: FeatureSet, folder: str, float32: bool) -> Step:
    """To framed records, which must fit the features of an existing folder."""
    whose = f"the features of {folder}"
    require_same_meaning(stream.schema, features, whose)
    stored, frame = stored_type(stream.codec), kernel.frame_record()
    is_same = converting(stream.schema, features.schema) is kernel.IDENTITY
    if stored and is_same and not first_misplaced(stored, features.schema):
        payloads: Step = lambda rows: rows  # noqa: E731
    elif stream.codec == LOOSE_EXAMPLE:
        payloads = fit_checker(features, whose)
    else:
        schema = rounding(replace(features.schema, open=False), float32)
        advice = f" (a new split must fit {whose})"
        fit = conformer(schema, "adopt", advice=advice, json_as_text=True, source=stream.schema)
        payloads = _encoder(stream, fit.then(to_nat(schema)), features)
    check_labels = _label_checker(features, whose)
    return lambda rows: frame(check_labels(payloads(rows)))


def require_same_meaning(schema: Type, features: FeatureSet, whose: str) -> None:
    """Equal dtypes are not enough if both sides say what the values stand for."""

    def meaning(leaf: Type) -> object:
        feature = kept_feature(leaf.element)
        if not feature or class_of(feature) in _PLAIN_CLASSES:
            return None
        settings = settings_of(feature)
        sizes = [*map(str, settings.get("shape", {}).get("dimensions", ()))]
        return class_of(feature), sizes, str(settings.get("numClasses")), feature.get(LABEL_NAMES)

    theirs = {path: meaning(leaf) for path, leaf in leaves(features.schema)}
    names = {path: class_names(leaf.element) for path, leaf in leaves(features.schema)}
    for path, leaf in leaves(schema):
        own = class_names(leaf.element) if has_own_classes(leaf.element) else None
        has_other_names = own and names.get(path) not in (None, own)
        if has_other_names or (theirs.get(path) and meaning(leaf) not in (None, theirs[path])):
            cause = (
                f"its TFDS feature, or its label names, differ from {whose}; "
                "write to another folder"
            )
            raise TypeConflictError(cause, field=path)


def _label_checker(features: FeatureSet, whose: str) -> Step:
    """Passes on Examples whose class labels exist. To TFDS, -1 is no label."""
    classes = {}
    for path, leaf in leaves(features.schema):
        if (feature := kept_feature(leaf.element)) and (
            total := int(settings_of(feature).get("numClasses", 0))
        ):
            classes[path] = classes[f"{path}/ragged_flat_values"] = total
    codec = replace(LOOSE_EXAMPLE, make_decoder=lambda _: LOOSE_EXAMPLE.decoder(list(classes)))

    def check(rows: Rows) -> Rows:
        for key, seen in profile_rows([rows], codec).fields.items() if classes else ():
            for label in (seen.item.least, seen.item.most) if seen.item and key in classes else ():
                if label is not None and not -1 <= label < classes[key]:
                    cause = f"{label} is none of the {classes[key]} classes in {whose}"
                    raise TypeConflictError(cause, field=key.removesuffix("/ragged_flat_values"))
        return rows

    return check
