"""A bundle as a pyfunc model, which plain MLflow can load and serve."""

from importlib.metadata import version as installed_version
from pathlib import Path

import nigra
from nigra.serving.bundle import Bundle
from nigra.serving.vetting import TEXTS

# What scoring imports. Nigra's own code travels inside the model, because a package of that name is not ours.
_REQUIREMENTS = ("mlflow", "numba", "numpy", "pandas", "polars", "pyarrow", "pydantic", "scikit-learn", "scipy")


def write_pyfunc(bundle: Bundle, path: Path, scratch: Path) -> None:
    from mlflow.models import ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types import ColSpec, Schema

    bundle.save(scratch / "bundle")
    inputs = [ColSpec("string", "participant_id"), ColSpec("double", "years")]
    inputs += [ColSpec("string", name, required=False) for name in TEXTS]
    inputs += [ColSpec("double", name, required=False) for name in bundle.inputs]
    save_model(
        path,
        python_model=str(Path(__file__).with_name("pyfunc.py")),
        artifacts={"bundle": str(scratch / "bundle")},
        code_paths=[str(Path(nigra.__file__).parent)],
        pip_requirements=[f"{package}=={installed_version(package)}" for package in _REQUIREMENTS],
        signature=ModelSignature(Schema([*inputs])),
    )
