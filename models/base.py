"""What every model shares: scikit-learn's conventions, and saving as JSON and plain arrays."""

import hashlib
import io
import json
import os
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Self, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter
from sklearn.base import BaseEstimator

import nigra
from nigra import models
from nigra.errors import InputError

FORMAT = 1
MANIFEST = "model.json"


class Model(BaseEstimator):  # type: ignore[misc]
    """A statistical model with its settings in the constructor.

    A subclass annotates its fitted values in the class body, with names that end in `_`. Those are what `save`
    stores, so each is an array, a JSON value, another model, or a dataclass, list or dict of such things, and none
    describes a single person.
    """

    converged_: bool
    convergence_: str  # the verdict in a sentence, with the remedy when it is no
    frame_kind_: str  # "pandas" or "polars": what `fit` was given, and so what `summary` returns
    metrics_: dict[str, float]

    def set_params(self, **settings: Any) -> Self:
        """Change settings. That undoes the fit, which would no longer match them, unless only scoring reads them."""
        super().set_params(**settings)
        if settings.keys() - {"years_ahead"}:
            self._forget_fit()
        return self

    def _forget_fit(self) -> None:
        """Also for a refit to call first, so that one that fails does not leave half of each model."""
        self.__dict__.pop("converged_", None)

    def require_fitted(self) -> None:
        if not hasattr(self, "converged_"):
            raise InputError(f"This {type(self).__name__} is not fitted; call fit first.")

    def metrics(self) -> dict[str, float]:
        """The size of the fit and its diagnostics."""
        self.require_fitted()
        return {"converged": float(self.converged_)} | self.metrics_

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model into the folder `path`. An earlier model there stays whole until this one is."""
        self.require_fitted()
        arrays: dict[str, Any] = {}
        description = _encode(self, arrays)
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        folder = Path(path)
        folder.mkdir(parents=True, exist_ok=True)
        arrays_file = folder / _arrays_name(buffer.getvalue())
        arrays_file.write_bytes(buffer.getvalue())
        manifest = {"format": FORMAT, "nigra": nigra.__version__, "arrays": arrays_file.name, "model": description}
        draft = folder / f"{MANIFEST}.draft"
        draft.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        draft.replace(folder / MANIFEST)
        for stale in set(folder.glob("arrays-" + "[0-9a-f]" * 16 + ".npz")) - {arrays_file}:
            stale.unlink()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the model that `save` wrote into the folder `path`."""
        folder = Path(path)
        try:
            manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            if manifest["format"] > FORMAT:
                raise InputError(f"The model in {folder} was saved by a newer Nigra; upgrade to read it.")
            content = (folder / manifest["arrays"]).read_bytes()
        except OSError, KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError:
            raise InputError(f"{folder} holds no whole saved model; give the folder that save wrote.") from None
        if _arrays_name(content) != manifest["arrays"]:
            raise InputError(f"The arrays of the model in {folder} are damaged; restore them or fit it again.")
        try:
            model = _decode(manifest["model"], dict(np.load(io.BytesIO(content), allow_pickle=False)))
        except AttributeError, KeyError, TypeError, ValueError:
            raise InputError(f"{MANIFEST} in {folder} has been altered; restore it or fit the model again.") from None
        if not isinstance(model, cls):
            raise InputError(f"{folder} holds a {type(model).__name__}; load it with that class.")
        return model

    @classmethod
    def _fitted_types(cls) -> dict[str, Any]:
        return {name: hint for name, hint in get_type_hints(cls).items() if name.endswith("_") and name[0] != "_"}


def _arrays_name(content: bytes) -> str:
    return f"arrays-{hashlib.sha256(content).hexdigest()[:16]}.npz"


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """`value` as JSON, with its arrays moved into `arrays`."""
    match value:
        case Model():
            fitted = {name: getattr(value, name) for name in value._fitted_types() if hasattr(value, name)}
            parts = {"settings": value.get_params(deep=False), "fitted": fitted}
            return {"$model": type(value).__name__} | {key: _encode(part, arrays) for key, part in parts.items()}
        case np.ndarray() if value.dtype != object:
            arrays[name := f"a{len(arrays)}"] = value
            return {"$array": name}
        case np.generic():
            return value.item()
        case dict():
            return {key: _encode(item, arrays) for key, item in value.items()}
        case str() | int() | float() | None:
            return value
        case _ if is_dataclass(value):
            return {field.name: _encode(getattr(value, field.name), arrays) for field in fields(value)}
        case _:
            return [_encode(item, arrays) for item in value]


def _decode(value: Any, arrays: dict[str, Any]) -> Any:
    match value:
        case {"$model": name, "settings": settings, "fitted": fitted}:
            model = getattr(models, name)(**_decode(settings, arrays))
            types, config = model._fitted_types(), ConfigDict(arbitrary_types_allowed=True)
            for key, item in _decode(fitted, arrays).items():
                # Within a list, so that the config reaches a dataclass too.
                (restored,) = TypeAdapter(list[types[key]], config=config).validate_python([item])  # type: ignore[valid-type]
                setattr(model, key, restored)
            return model
        case {"$array": name}:
            return arrays[name]
        case dict():
            return {key: _decode(item, arrays) for key, item in value.items()}
        case list():
            return [_decode(item, arrays) for item in value]
        case _:
            return value
