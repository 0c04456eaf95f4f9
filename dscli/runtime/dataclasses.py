"""Dataclasses that compile no code. The standard ones took a third of a short run.

Type checkers see the standard library's names. Its functions take these classes, and its decorator
their subclasses, since what they ask for comes from a standard twin that is made on demand.
"""

from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

__all__ = ["dataclass", "default_of", "field", "fields", "is_dataclass", "is_required", "replace"]

_MISSING: Any = object()
_FIELDS = "_dscli_fields"


class _Field(NamedTuple):
    default: Any = _MISSING
    default_factory: Any = _MISSING
    init: bool = True
    repr: bool = True
    compare: bool = True
    kw_only: bool = False
    name: str = ""
    type: Any = None


def _standard() -> Any:
    import dataclasses

    return dataclasses


def is_required(declared: Any) -> bool:
    """Whether a field has no default."""
    missing = _MISSING if isinstance(declared, _Field) else _standard().MISSING
    return declared.default is missing and declared.default_factory is missing


def default_of(declared: Any) -> Any:
    """Of a field that has one."""
    return declared.default_factory() if callable(declared.default_factory) else declared.default


def is_dataclass(target: Any) -> bool:
    return hasattr(target, _FIELDS) or hasattr(target, "__dataclass_fields__")


def _fields(target: Any) -> tuple[Any, ...]:
    own = vars(target if isinstance(target, type) else type(target)).get(_FIELDS)
    return tuple(_standard().fields(target) if own is None else own)


def _replace(instance: Any, /, **changes: Any) -> Any:
    kept = {each.name: getattr(instance, each.name) for each in _fields(instance) if each.init}
    return type(instance)(**kept | changes)


def _declared(cls: type, kw_only: bool) -> tuple[_Field, ...]:
    """With those that it inherits. As attributes of the class, only plain defaults remain."""
    found = {each.name: each for base in cls.__mro__[:0:-1] for each in getattr(base, _FIELDS, ())}
    for name, annotation in cls.__annotations__.items():
        if getattr(annotation, "__origin__", None) is not ClassVar:
            if not isinstance(given := getattr(cls, name, _MISSING), _Field):
                given = _Field(given)
            elif given.default is _MISSING:
                delattr(cls, name)
            else:
                setattr(cls, name, given.default)
            found[name] = given._replace(name=name, type=annotation, kw_only=kw_only)
    return tuple(found.values())


@cache
def _twin(cls: type, frozen: bool, eq: bool) -> Any:
    standard, declared = _standard(), []
    for each in _fields(cls):
        options = {key: value for key, value in each._asdict().items() if value is not _MISSING}
        declared.append((options.pop("name"), options.pop("type"), standard.field(**options)))
    return standard.make_dataclass(cls.__name__, declared, frozen=frozen, eq=eq)


class _FromTwin:
    def __init__(self, twin: Any, name: str) -> None:
        self._twin, self._name = twin, name

    def __get__(self, instance: Any, owner: type) -> Any:
        return getattr(self._twin(), self._name)


class _Signature:
    def __init__(self, twin: Any) -> None:
        self._twin = twin

    def __get__(self, instance: Any, owner: type) -> Any:
        from inspect import signature

        is_own = instance is None and _FIELDS in vars(owner)
        return signature(self._twin()) if is_own else None


def _initializer(declared: tuple[_Field, ...], twin: Any, post_init: bool) -> Any:
    defaults = {each.name: each.default for each in declared}
    positional = [each.name for each in declared if each.init and not each.kw_only]
    accepted = {each.name for each in declared if each.init}
    required = {each.name for each in declared if is_required(each)}
    made = [each for each in declared if each.default_factory is not _MISSING]

    def __init__(self: Any, /, *arguments: Any, **keywords: Any) -> None:
        given = dict(zip(positional, arguments, strict=False), **keywords)
        if len(given) < len(arguments) + len(keywords) or not required <= given.keys() <= accepted:
            twin()(*arguments, **keywords)  # it raises the usual TypeError
        given |= {each.name: each.default_factory() for each in made if each.name not in given}
        vars(self).update(defaults, **given)
        if post_init:
            self.__post_init__()

    return __init__


def _show(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in _fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _freeze(cls: type) -> None:
    """A subclass that is no dataclass may still have attributes of its own."""

    def change(self: Any, name: str, *value: Any) -> None:
        if type(self) is cls or any(each.name == name for each in _fields(cls)):
            verb = "assign to" if value else "delete"
            raise _standard().FrozenInstanceError(f"cannot {verb} field {name!r}")
        (object.__setattr__ if value else object.__delattr__)(self, name, *value)

    for name in "__setattr__", "__delattr__":
        setattr(cls, name, change)


def _dataclass(cls: Any = None, /, **options: bool) -> Any:
    return _complete(cls, **options) if cls else partial(_complete, **options)


def _complete(cls: Any, frozen: bool = False, eq: bool = True, kw_only: bool = False) -> Any:
    declared, twin = _declared(cls, kw_only), partial(_twin, cls, frozen, eq)
    key = attrgetter("__class__", *(each.name for each in declared if each.compare))
    added: dict[str, Any] = {
        _FIELDS: declared,
        "__init__": _initializer(declared, twin, hasattr(cls, "__post_init__")),
        "__repr__": _show,
        "__replace__": _replace,
        "__signature__": _Signature(twin),
    }
    for name in "__dataclass_fields__", "__dataclass_params__", "__match_args__":
        added[name] = _FromTwin(twin, name)
    if eq:
        added["__eq__"] = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
        added["__hash__"] = (lambda self: hash(key(self))) if frozen else None
    if frozen:
        _freeze(cls)
    for name, member in added.items():
        if name not in vars(cls):
            setattr(cls, name, member)
    return cls


if TYPE_CHECKING:
    from dataclasses import dataclass, field, fields, replace
else:
    dataclass, field, fields, replace = _dataclass, _Field, _fields, _replace
