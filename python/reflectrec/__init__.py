"""A next-item recommender that learns from its own misses.

model = reflectrec.train(events, items=items)
model.recommend(["0110912", "0105236"], k=10)
"""

from ._evaluation import Evaluation, evaluate
from ._model import Model, load, train
from ._native import __version__
from ._results import Lessons, Recommendation, Recommendations

__all__ = [
    "Evaluation",
    "Lessons",
    "Model",
    "Recommendation",
    "Recommendations",
    "__version__",
    "evaluate",
    "load",
    "train",
]
