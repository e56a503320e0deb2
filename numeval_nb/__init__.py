"""Can this model handle numbers, and do the published results hold?"""

__version__ = "0.1.0"

from typing import TYPE_CHECKING, Any

from .core import Answer, Example, NumevalError, Prediction
from .numerals.find import Numeral, find_numerals
from .numerals.forms import FORMS, decode, encode
from .scoring.extract import extract_choice, extract_number, number_match

if TYPE_CHECKING:
    from .system import System

__all__ = [
    "FORMS",
    "Answer",
    "Example",
    "Numeral",
    "NumevalError",
    "Prediction",
    "System",
    "decode",
    "encode",
    "extract_choice",
    "extract_number",
    "find_numerals",
    "number_match",
]


def __getattr__(name: str) -> Any:
    # The text functions should not pay for importing what models need.
    if name == "System":
        from .system import System

        return System
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
