"""Can this model handle numbers, and do the published results hold?"""

__version__ = "0.1.0"

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core import Answer, Example, NumevalError, Prediction
from .data.msat import generate_msat
from .numerals.find import Numeral, find_numerals
from .numerals.forms import FORMS, decode, encode
from .numerals.programs import run_program
from .scoring.extract import extract_choice, extract_number, number_match

if TYPE_CHECKING:
    from .msat.adapters import add_adapters
    from .system import System

__all__ = [
    "FORMS",
    "Answer",
    "Example",
    "Numeral",
    "NumevalError",
    "Prediction",
    "System",
    "add_adapters",
    "decode",
    "encode",
    "extract_choice",
    "extract_number",
    "find_numerals",
    "generate_msat",
    "number_match",
    "run_program",
]


def __getattr__(name: str) -> Any:
    # The text functions should not pay for importing what models need.
    if module := {"System": ".system", "add_adapters": ".msat.adapters"}.get(name):
        return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
