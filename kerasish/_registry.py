"""Saved names: objects to JSON and back, in Keras's form, and the table of users' own classes."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np

from kerasish._engine.core import naming
from kerasish._engine.core.convert import as_tensor
from kerasish._engine.core.operand import Concrete

# The only modules in which a saved name is looked up. No name in a file is ever imported.
FAMILIES = (
    *("layers", "models", "activations", "initializers", "regularizers", "constraints"),
    *("losses", "metrics", "optimizers", "optimizers.schedules"),
)
_registered: dict[str, Any] = {}
_registered_names: dict[Any, str] = {}
_scoped: ContextVar[Mapping[str, Any]] = ContextVar("kerasish_custom_objects", default={})  # noqa: B039


def is_builtin(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).split(".")[0] == "kerasish"


def register_keras_serializable(package: str = "Custom", name: str | None = None) -> Callable[[Any], Any]:
    """A decorator that lets a class or function be loaded without `custom_objects`, as `package>name`."""

    def register(thing: Any) -> Any:
        key = f"{package}>{name or thing.__name__}"
        _registered[key], _registered_names[thing] = thing, key
        return thing

    return register


def get_custom_objects() -> dict[str, Any]:
    """The live table of registered classes and functions, by name."""
    return _registered


def get_registered_name(obj: Any) -> str:
    """The name under which a class or function is saved."""
    return _registered_names.get(obj) or obj.__name__


def get_registered_object(name: str, custom_objects: Any = None, module_objects: Any = None) -> Any:
    """The class or function with a saved name, or `None`."""
    tables = _scoped.get(), _registered, custom_objects or {}, module_objects or {}
    return next((table[name] for table in tables if name in table), None)


class CustomObjectScope:
    """Make names of classes and functions known while something is loaded in a `with` block."""

    def __init__(self, custom_objects: Mapping[str, Any] | None) -> None:
        self.custom_objects = custom_objects or {}

    def __enter__(self) -> CustomObjectScope:
        self._token = _scoped.set({**_scoped.get(), **self.custom_objects})
        return self

    def __exit__(self, *_: Any) -> None:
        _scoped.reset(self._token)


custom_object_scope = CustomObjectScope


def _saved_module(thing: Any) -> str:
    if not is_builtin(thing):
        return thing.__module__
    path = thing.__module__.removeprefix("kerasish.")
    return "keras." + max((family for family in FAMILIES if path.startswith(family)), key=len, default="activations")


def serialize_keras_object(obj: Any) -> Any:
    """`obj` as values that JSON can hold."""
    if obj is None or isinstance(obj, bool | int | float | str):
        return obj
    if isinstance(obj, np.generic):
        return obj.item()
    if isinstance(obj, list | tuple):
        return (tuple if isinstance(obj, tuple) else list)(map(serialize_keras_object, obj))
    if isinstance(obj, dict):
        return {key: serialize_keras_object(value) for key, value in obj.items()}
    if isinstance(obj, np.ndarray | Concrete):
        kind = "__numpy__" if isinstance(obj, np.ndarray) else "__tensor__"
        return {"class_name": kind, "config": {"value": obj.tolist(), "dtype": str(obj.dtype)}}
    if inspect.isfunction(obj):
        name = get_registered_name(obj)
        module = _saved_module(obj) if is_builtin(obj) else "builtins"
        return {"module": module, "class_name": "function", "config": name, "registered_name": name}
    if not hasattr(obj, "get_config"):
        raise TypeError(f"Cannot save {obj!r:.80}: a {type(obj).__name__} needs get_config and from_config methods.")
    kind = type(obj)
    saved = {
        "module": _saved_module(kind),
        "class_name": kind.__name__,
        "config": serialize_keras_object(obj.get_config()),
        "registered_name": None if is_builtin(kind) else get_registered_name(kind),
    }
    for part in ("build_config", "compile_config"):
        if hasattr(obj, f"get_{part}") and (config := getattr(obj, f"get_{part}")()) is not None:
            saved[part] = serialize_keras_object(config)
    return saved


def _find(name: str, registered_name: Any, module: Any, family: str | None) -> Any:
    found = (registered_name and get_registered_object(registered_name)) or get_registered_object(name)
    hinted = [each for each in FAMILIES if each == family or f".{each}" in str(module)]
    for each in (*hinted, *FAMILIES) if found is None else ():
        package = importlib.import_module(f"kerasish.{each}")
        if name in package.__all__ and name not in ("get", "serialize", "deserialize"):
            return getattr(package, name)
    if found is None:
        raise ValueError(
            f"{name!r} is not known. Pass it in custom_objects, or decorate it with register_keras_serializable."
        )
    return found


def deserialize_argument(value: Any) -> Any:
    """A config's value, with any saved objects in it made again."""
    if isinstance(value, dict) and "class_name" in value and "config" in value:
        return deserialize_keras_object(value)
    if isinstance(value, dict):
        return {key: deserialize_argument(item) for key, item in value.items()}
    return type(value)(map(deserialize_argument, value)) if type(value) in (list, tuple) else value


def deserialize_keras_object(config: Any, custom_objects: Any = None, safe_mode: bool = True, **kwargs: Any) -> Any:
    """The object that `serialize_keras_object` described."""
    with CustomObjectScope(custom_objects):
        if not (isinstance(config, dict) and "class_name" in config and "config" in config):
            return deserialize_argument(config)
        name, inner = config["class_name"], config["config"]
        if name in ("__numpy__", "__tensor__"):
            array = np.array(inner["value"], inner["dtype"])
            return array if name == "__numpy__" else as_tensor(array)
        if name == "__tuple__":
            return tuple(deserialize_argument(inner["value"]))
        if name.endswith("DTypePolicy"):
            return inner["name"]
        if name == "function":
            return _find(inner, None, config.get("module"), kwargs.get("family"))
        made = _find(name, config.get("registered_name"), config.get("module"), kwargs.get("family")).from_config(
            dict(inner)
        )
        if config.get("build_config") and not made.built:
            made.build_from_config(config["build_config"])
        if config.get("compile_config"):
            made.compile_from_config(config["compile_config"])
        return made


def lookup(family: str, identifier: Any, aliases: Mapping[str, str] | None = None) -> Any:
    """What a family's `get` returns: an object or function from a name, a config, a class or itself."""
    found = identifier
    if isinstance(identifier, dict):
        found = deserialize_keras_object({"config": {}, **identifier}, family=family)
    elif isinstance(identifier, str):
        package = importlib.import_module(f"kerasish.{family}")
        names = [name for name in package.__all__ if name not in ("get", "serialize", "deserialize")]
        table = {key: name for spell in (str.lower, naming.snake_case, str) for name in names for key in [spell(name)]}
        name = (aliases or {}).get(identifier) or table.get(identifier) or table.get(identifier.lower())
        found = get_registered_object(identifier) or (name and getattr(package, name))
        if found is None:
            raise ValueError(
                f"{identifier!r} is not among the {family}. Pass the object itself, or use one of: {', '.join(names)}."
            )
    if inspect.isclass(found):
        return found()
    if found is not None and not callable(found) and not hasattr(found, "get_config"):
        raise ValueError(f"Expected one of the {family}, its name or its config, got {identifier!r}.")
    return found
