"""What a field's type says that its values stand for."""

from dscli.schema.features import class_names, is_image, tfds_class
from dscli.schema.field_table import Field


def holds_images(field: Field) -> bool:
    return field.leaf.kind == "bytes" and any(is_image(node.element) for _, node in field.levels)


def feature_of(field: Field) -> str | None:
    """The feature's class, such as Image or ClassLabel."""
    named = "ClassLabel" if class_names(field.leaf) else None
    return tfds_class(field.leaf) or ("Image" if holds_images(field) else named)


def class_name(field: Field, label: object) -> str | None:
    names = class_names(field.leaf) or ()
    return str(names[label]) if type(label) is int and 0 <= label < len(names) else None
