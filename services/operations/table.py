"""The table of operations: every `Read` and `Command` that a module of this package declares."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import Any

from thrice.services.operations.operation import Operation


@cache
def operations() -> dict[str, Operation[Any, Any]]:
    """By name."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    declared = (value for name in names for value in vars(importlib.import_module(f"{__package__}.{name}")).values())
    return {operation.name: operation for operation in declared if isinstance(operation, Operation)}
