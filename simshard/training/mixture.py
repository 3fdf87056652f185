"""Several splits, drawn from in given proportions."""

import math
from collections.abc import Iterable, Sequence

from simshard.model.errors import UsageError
from simshard.model.wording import listed
from simshard.reading.loadable import Loadable
from simshard.reading.split import Split


class Mixture(Loadable):
    def __init__(self, splits: list[Split], weights: list[float] | None) -> None:
        self._splits, self._weights = splits, weights

    def _splits_and_weights(self) -> tuple[Sequence[Split], Sequence[float] | None]:
        return self._splits, self._weights

    def __repr__(self) -> str:
        return f"<Mixture of {listed(self._splits)}>"


def mix(splits: Iterable[Split], weights: Iterable[float] | None = None) -> Mixture:
    """Splits of any datasets, for one `loader`. Its epoch is as long as all of them together.

    Each weight is its split's share of the epoch: a split gives all its samples before it gives
    any again, going on from epoch to epoch. Without weights, an epoch has every sample once.
    """
    chosen = [] if isinstance(splits, Split) else list(splits)
    if not chosen or not all(isinstance(split, Split) for split in chosen):
        raise UsageError('mix takes a list of splits, as in mix([one["train"], other["train"]]).')
    shares = None if weights is None else list(map(float, weights))
    if shares is not None and not (
        len(shares) == len(chosen) and min(shares) >= 0 and 0 < sum(shares) < math.inf
    ):
        raise UsageError(
            f"mix needs a weight for each of its {len(chosen)} splits, none negative and not all "
            f"zero; got {shares}."
        )
    return Mixture(chosen, shares)
