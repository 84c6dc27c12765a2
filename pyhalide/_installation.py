"""Importing this refuses a bare checkout, which lacks `pyhalide.reference` and the extensions."""

import importlib.util
import os

if not all(map(importlib.util.find_spec, ("pyhalide.reference", "pyhalide._exchange"))):
    raise ImportError(
        f"Python found the source of pyhalide in {os.path.dirname(__file__)}, which is not built "
        "and hides any installed copy. To use an installed copy, start Python in another folder. "
        "To use this one, run `pip install -e .` or `make build` in the root of the checkout."
    )
