"""Tables of uses of `feedline.tf`. Each module has its `CASES`."""

import importlib
import pkgutil
from dataclasses import replace


def all_cases():
    return [
        replace(case, name=f"{module.name}.{case.name}")
        for module in pkgutil.iter_modules(__path__)
        for case in importlib.import_module(f"{__name__}.{module.name}").CASES
    ]
