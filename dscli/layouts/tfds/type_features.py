"""The TFDS features that describe a settled type, reusing those that it was read with."""

from dataclasses import replace

from dscli.layouts.tfds.feature_json import Feature, class_of, make_feature, shape_json, walk
from dscli.layouts.tfds.feature_types import feature_type, kept_feature
from dscli.runtime.errors import TypeConflictError
from dscli.schema.features import LABEL_NAMES, class_names, has_own_classes, is_marked_image
from dscli.schema.paths import join_path
from dscli.schema.types import COMPLEX, NUMERIC, VARIES, Type

_SEQUENCES = ("Sequence", "Dataset")


def features_of(schema: Type) -> Feature:
    features = _describe(replace(schema.as_record(), open=False), "", ())
    _unfix_nested_lengths(features, inside=False)
    return features


def _describe(node: Type, path: str, above: tuple[Type, ...]) -> Feature:
    """`above` are the lists around `node`, all of which have become sequences."""
    kept = kept_feature(node) if node.children else None
    is_composite = kept and class_of(kept) not in ("FeaturesDict", *_SEQUENCES)
    if kept and is_composite and _same(feature_type(kept), node):
        return kept
    if node.kind == "struct":
        fields = {
            name: _describe(child, join_path(path, name), above) for name, child in node.children
        }
        shell = kept if kept and class_of(kept) == "FeaturesDict" else make_feature("FeaturesDict")
        return {**shell, "featuresDict": {"features": fields}}
    if node.element.kind != "struct" and (tensor := _as_tensor(node, path, above)):
        return tensor
    # TFDS can nest a Dataset only in Datasets.
    in_datasets = all(
        class_of(kept_feature(outer) or make_feature("Sequence")) == "Dataset" for outer in above
    )
    classes = _SEQUENCES if in_datasets else ("Sequence",)
    shell = kept if kept and class_of(kept) in classes else make_feature("Sequence")
    item = _describe(node.item, path, (*above, node))
    return {**shell, "sequence": {"feature": item, "length": str(max(node.length, VARIES))}}


def _same(first: Type | None, second: Type) -> bool:
    def outline(node: Type) -> tuple[object, ...]:
        children = sorted((name, outline(child)) for name, child in node.children)
        return node.kind, node.length, children

    return first is not None and outline(first) == outline(second)


def _as_tensor(node: Type, path: str, above: tuple[Type, ...]) -> Feature | None:
    """None if the outermost list of `node` has to be a sequence."""
    lists, leaf = node.lists, node.element
    if kept := kept_feature(leaf):
        for start, part in enumerate([*lists, leaf]):
            around = (*above, *lists[:start])
            if _same(feature_type(kept, len(around)), part) and _is_stored_whole(part, around):
                return None if start else kept
    if feature := _image_or_label(leaf, path):
        return None if lists else feature
    if any(map(kept_feature, lists)) or not _has_one_shape(lists, above):
        return None
    if leaf.kind == "float128":
        cause = f"TensorFlow has no float128; round it with --cast {path}=float64"
        raise TypeConflictError(cause, field=path)
    if leaf.kind in ("string", "json") and not lists:
        return make_feature("Text")
    return make_feature(
        "Tensor",
        shape=shape_json(list(node.shape)),
        dtype=leaf.kind if leaf.kind in NUMERIC else "string",
        encoding="bytes" if leaf.kind in ("float64", *COMPLEX) else "none",
    )


def _image_or_label(leaf: Type, path: str) -> Feature | None:
    if is_marked_image(leaf):
        return make_feature("Image", shape=shape_json([VARIES, VARIES, 3]), dtype="uint8")
    if leaf.kind != "int64" or not (names := [*map(str, class_names(leaf) or ())]):
        return None
    label = make_feature("ClassLabel", numClasses=str(len(names)))
    # A label file has a name on each line, and TFDS strips those and refuses repeats.
    if len({name for name in names if [name] == name.strip().splitlines()}) == len(names):
        return {**label, LABEL_NAMES: names}
    if not has_own_classes(leaf):
        return label
    cause = (
        "TFDS cannot store a class name that has a line end, or spaces around it; "
        f"rename it, or leave the names out with --cast {path}=int64"
    )
    raise TypeConflictError(cause, field=path)


def _is_stored_whole(tensor: Type, above: tuple[Type, ...]) -> bool:
    """Whether the tensor's own feature can still hold it, inside these sequences."""
    if tensor.element.hint("encoding") in ("bytes", "zlib"):
        return True
    lists = tensor.lists
    is_one_block = len(above) == 1 and above[0].length > 0
    return _has_one_shape(lists, above) or (
        is_one_block and all(each.even or each.length >= 0 for each in lists)
    )


def _has_one_shape(lists: list[Type], above: tuple[Type, ...]) -> bool:
    """Whether the number of values tells the shape."""
    varying = [each for each in lists if each.length < 0]
    if any(each.length == 0 for each in lists):
        return False
    if not varying:
        return True
    return not above and len(varying) == 1 and (varying[0] is lists[0] or varying[0].even)


def _unfix_nested_lengths(feature: Feature, inside: bool) -> None:
    """TFDS reads nested sequences back only if their lengths are left open."""
    if class_of(feature) == "FeaturesDict":
        for child in feature["featuresDict"]["features"].values():
            _unfix_nested_lengths(child, inside)
    elif class_of(feature) in _SEQUENCES:
        sequence = feature["sequence"]
        kinds = {class_of(below) for _, below in walk(sequence["feature"])}
        nests = kinds & {*_SEQUENCES, "Video", "TranslationVariableLanguages"}
        if inside or nests or sequence["length"] == "0":
            sequence["length"] = str(VARIES)
        _unfix_nested_lengths(sequence["feature"], inside=True)
    elif class_of(feature) == "Video" and inside:
        feature["video"].get("shape", {}).get("dimensions", [None])[0] = str(VARIES)
