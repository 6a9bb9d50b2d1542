"""Bootstrap confidence intervals for error rates."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

_RESAMPLES = 2000


def rate_interval(utterances: Iterable[tuple[int, int]]) -> tuple[float, float]:
    """The middle 95% of the rates of test sets drawn from these (errors, reference length)."""
    # Drawing how often each kind of utterance comes up costs little for any corpus size.
    kinds = Counter(utterances)
    shares = np.array(list(kinds.values())) / kinds.total()
    draws = np.random.default_rng(0).multinomial(kinds.total(), shares, _RESAMPLES)
    errors, lengths = (draws @ np.array(list(kinds))).T
    low, high = np.percentile(errors / np.maximum(lengths, 1), [2.5, 97.5])
    return float(low), float(high)
