"""Features, together with what dscli knows about the same records and TFDS cannot say."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from dscli.layouts.tfds.feature_json import LABEL_NAMES, Feature, labelled
from dscli.layouts.tfds.feature_types import record_type
from dscli.runtime.errors import DataError
from dscli.schema.paths import leaves, with_type_at
from dscli.schema.types import BARE_NAME, Type

FEATURES_FILE = "features.json"
SIDECAR_FILE = "_features.dscli.json"
_SIDECAR_VERSION = 1


@dataclass(frozen=True)
class Layout:
    features: Feature
    dtypes: Mapping[str, str] = field(default_factory=dict)
    """The fields that are strings to TFDS, but json or bytes to dscli."""
    bare: bool = False
    padding: str | None = None
    """The record's hint that tells `unbatch` what to take off."""

    @staticmethod
    def of(schema: Type) -> "Layout":
        """For a settled type."""
        from dscli.layouts.tfds.type_features import features_of

        plain = Layout(features_of(schema))
        stored = {path: leaf.element.kind for path, leaf in leaves(plain.schema)}
        dtypes = {
            path: leaf.element.kind
            for path, leaf in leaves(schema)
            if stored.get(path) == "string" and leaf.element.kind != "string"
        }
        return Layout(plain.features, dtypes, schema.is_bare, schema.hint("padding"))

    @cached_property
    def schema(self) -> Type:
        schema = record_type(self.features).with_hints(padding=self.padding)
        strings = {path for path, leaf in leaves(schema) if leaf.element.kind == "string"}
        for path in strings & self.dtypes.keys():
            schema = self._with_dtype(schema, path)
        return schema.fields[BARE_NAME] if self.bare and [*schema.fields] == [BARE_NAME] else schema

    def _with_dtype(self, schema: Type, path: str) -> Type:
        def restore(node: Type) -> Type:
            return replace(node, kind=self.dtypes[path]) if node.kind == "string" else node

        return with_type_at(schema, path, lambda strings: strings.map(restore))

    def with_sidecar(self, content: bytes, path: str) -> "Layout":
        try:
            plain = json.loads(content)
            if plain["format_version"] > _SIDECAR_VERSION:
                cause = (
                    f"the sidecar has format version {plain['format_version']}, which is newer "
                    f"than this dscli reads ({_SIDECAR_VERSION}); "
                    "upgrade dscli, or use --no-sidecar"
                )
                raise DataError(cause, file=path)
            if not set(plain["dtypes"].values()) <= {"json", "bytes"}:
                raise ValueError("unknown dtype")
            padding = plain["padding"] and str(plain["padding"])
            return Layout(self.features, plain["dtypes"], bool(plain["bare"]), padding)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            cause = f"the sidecar is damaged ({error!r}); --no-sidecar reads the data without it"
            raise DataError(cause, file=path) from None

    def files(self, sidecar: bool) -> dict[str, bytes]:
        """By name within the folder."""
        features, files = copy.deepcopy(self.features), {}
        for name, feature in labelled(features):
            if labels := feature.pop(LABEL_NAMES, None):
                files[name] = "".join(f"{label}\n" for label in labels).encode()
        if sidecar and (self.dtypes or self.bare or self.padding):
            plain = {
                "format_version": _SIDECAR_VERSION,
                "bare": self.bare,
                "dtypes": self.dtypes,
                "padding": self.padding,
            }
            files[SIDECAR_FILE] = json_file(plain)
        return {**files, FEATURES_FILE: json_file(features)}


def json_file(plain: object) -> bytes:
    return json.dumps(plain, indent=2).encode() + b"\n"
