"""Can this model handle numbers, and do the published results hold?"""

__version__ = "0.3.0"

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core import Answer, Example, NumevalError, Prediction
from .data.msat import generate_msat
from .data.perturbation.examples import perturb
from .numerals.find import Numeral, find_numerals
from .numerals.forms import FORMS, decode, encode, encode_with_offsets
from .numerals.programs import run_program
from .scoring.drop import DropScore, drop_score
from .scoring.judge import number_match
from .scoring.replies.extract import extract_choice, extract_number

if TYPE_CHECKING:
    from .data.perturbing import perturb_dataset
    from .diagnosis.examine import report
    from .engine.markers import add_form_tokens
    from .engine.training.reinforcement import fresh_problems, number_reward
    from .models.msat.adapters import add_adapters
    from .models.system import System
    from .numerals.entities import load_selector
    from .scoring.comparison import compare
    from .scoring.scores import score

__all__ = [
    "FORMS",
    "Answer",
    "DropScore",
    "Example",
    "Numeral",
    "NumevalError",
    "Prediction",
    "System",
    "add_adapters",
    "add_form_tokens",
    "compare",
    "decode",
    "drop_score",
    "encode",
    "encode_with_offsets",
    "extract_choice",
    "extract_number",
    "find_numerals",
    "fresh_problems",
    "generate_msat",
    "load_selector",
    "number_match",
    "number_reward",
    "perturb",
    "perturb_dataset",
    "report",
    "run_program",
    "score",
]
_LATER = {
    "System": ".models.system",
    "add_adapters": ".models.msat.adapters",
    "add_form_tokens": ".engine.markers",
    "compare": ".scoring.comparison",
    "fresh_problems": ".engine.training.reinforcement",
    "load_selector": ".numerals.entities",
    "number_reward": ".engine.training.reinforcement",
    "perturb_dataset": ".data.perturbing",
    "report": ".diagnosis.examine",
    "score": ".scoring.scores",
}


def __getattr__(name: str) -> Any:
    # The text functions should not pay for importing what models and statistics need.
    if module := _LATER.get(name):
        return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
