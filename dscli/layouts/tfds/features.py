"""Features, together with what dscli knows about the same records and TFDS cannot say."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from dscli.layouts.files.sidecar import parsed_sidecar
from dscli.layouts.tfds.feature_json import Feature, labelled
from dscli.layouts.tfds.feature_types import record_type
from dscli.layouts.tfds.type_features import features_of
from dscli.schema.conversions import logical_leaves, with_stored_logical
from dscli.schema.features import (
    LABEL_NAMES,
    as_image,
    is_marked_image,
    tokenizer_of,
    with_tokenizer,
)
from dscli.schema.paths import leaves, with_type_at
from dscli.schema.types import BARE_NAME, Type
from dscli.storage.base import Entry

FEATURES_FILE = "features.json"
SIDECAR_FILE = "_features.dscli.json"
_SIDECAR_VERSION = 1


@dataclass(frozen=True)
class FeatureSet:
    tree: Feature
    dtypes: Mapping[str, str] = field(default_factory=dict)
    """The fields that are strings to TFDS, but json or bytes to dscli."""
    bare: bool = False
    padding: str | None = None
    """The record's hint that tells `unbatch` what to take off."""
    images: tuple[str, ...] = ()
    """The fields that dscli marked as images, and not TFDS alone."""
    logical: Mapping[str, str] = field(default_factory=dict)
    """The times and decimals, which are integers and strings to TFDS."""
    tokenizers: Mapping[str, str] = field(default_factory=dict)
    """The digest of the one that made each field of ids."""

    @staticmethod
    def of(schema: Type) -> "FeatureSet":
        """For a settled type."""
        plain = FeatureSet(features_of(schema))
        stored = {path: leaf.element.kind for path, leaf in leaves(plain.schema)}
        dtypes = {
            path: leaf.element.kind
            for path, leaf in leaves(schema)
            if stored.get(path) == "string" and leaf.element.kind != "string"
        }
        images = tuple(path for path, leaf in leaves(schema) if is_marked_image(leaf.element))
        logical = {path: str(meaning) for path, meaning in logical_leaves(schema.as_record())}
        made_by = {path: one for path, leaf in leaves(schema) if (one := tokenizer_of(leaf))}
        return FeatureSet(
            plain.tree, dtypes, schema.is_bare, schema.hint("padding"), images, logical, made_by
        )

    @cached_property
    def schema(self) -> Type:
        schema = record_type(self.tree).with_hints(padding=self.padding)
        strings = {path for path, leaf in leaves(schema) if leaf.element.kind == "string"}
        for path in strings & self.dtypes.keys():
            schema = with_type_at(schema, path, partial(_strings_as, self.dtypes[path]))
        for path in self.images:
            schema = with_type_at(schema, path, lambda field: field.map(as_image))
        for path, text in self.logical.items():
            schema = with_type_at(schema, path, partial(with_stored_logical, text))
        for path, digest in self.tokenizers.items():
            schema = with_type_at(schema, path, partial(_made_by, digest))
        return schema.fields[BARE_NAME] if self.bare and [*schema.fields] == [BARE_NAME] else schema

    def with_sidecar(self, entry: Entry) -> "FeatureSet":
        with parsed_sidecar(entry, _SIDECAR_VERSION) as plain:
            if not set(plain["dtypes"].values()) <= {"json", "bytes"}:
                raise ValueError("unknown dtype")
            padding = plain["padding"] and str(plain["padding"])
            images = tuple(map(str, plain.get("images", ())))
            logical = {str(path): str(text) for path, text in plain.get("logical", {}).items()}
            made_by = {str(path): str(one) for path, one in plain.get("tokenizers", {}).items()}
            return FeatureSet(
                self.tree, plain["dtypes"], bool(plain["bare"]), padding, images, logical, made_by
            )

    def files(self, sidecar: bool) -> dict[str, bytes]:
        """By name within the folder."""
        features, files = copy.deepcopy(self.tree), {}
        for name, feature in labelled(features):
            if labels := feature.pop(LABEL_NAMES, None):
                files[name] = "".join(f"{label}\n" for label in labels).encode()
        optional = {"images": self.images, "logical": self.logical, "tokenizers": self.tokenizers}
        meanings = {key: value for key, value in optional.items() if value}
        if sidecar and (self.dtypes or self.bare or self.padding or meanings):
            plain = {
                "format_version": _SIDECAR_VERSION,
                "bare": self.bare,
                "dtypes": self.dtypes,
                "padding": self.padding,
                **meanings,
            }
            files[SIDECAR_FILE] = json_file(plain)
        return {**files, FEATURES_FILE: json_file(features)}


def _strings_as(dtype: str, field: Type) -> Type:
    return field.map(lambda node: replace(node, kind=dtype) if node.kind == "string" else node)


def _made_by(digest: str, ids: Type) -> Type:
    return ids.map(lambda node: node if node.children else with_tokenizer(node, digest))


def json_file(plain: object) -> bytes:
    return json.dumps(plain, indent=2).encode() + b"\n"
