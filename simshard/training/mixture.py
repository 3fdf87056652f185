"""Several splits, drawn from in given proportions."""

import math
from collections.abc import Iterable, Sequence

from simshard.model.errors import UsageError
from simshard.model.wording import listed
from simshard.reading.loadable import Loadable
from simshard.reading.split import Split
from simshard.store.schema.mapping import check_same_meaning


class Mixture(Loadable):
    """Several splits that one loader draws from. Its only method is `loader`.

    Get one from `mix`; the constructor is not public.

    Examples
    --------
    >>> dataset = simshard.open_dataset("dataset")
    >>> simshard.mix([dataset["train"], dataset["test"]]).loader(batch_size=3)
    <Loader: 6 samples, 2 batches a rank; at epoch 0>
    """

    def __init__(self, splits: list[Split], weights: list[float] | None) -> None:
        self._splits, self._weights = splits, weights

    def _splits_and_weights(self) -> tuple[Sequence[Split], Sequence[float] | None]:
        return self._splits, self._weights

    def __repr__(self) -> str:
        return f"<Mixture of {listed(self._splits)}>"


def mix(splits: Iterable[Split], weights: Iterable[float] | None = None) -> Mixture:
    """Combine splits of any datasets, to train on them with one loader.

    An epoch is as long as all the splits together. A split gives all its items before it gives any
    again, and goes on where it stopped in the next epoch.

    Parameters
    ----------
    splits : iterable of Split
        The splits. `batch.sources` has each item's index in them.
    weights : iterable of float, optional
        Each split's relative share of an epoch. Without them, an epoch has every item once.

    Returns
    -------
    Mixture
        Its `loader` takes the arguments of `Split.loader`.

    Raises
    ------
    UsageError
        If there is no split or not one weight for each, or a weight is negative, or all are zero.
        Or if the splits give a feature different units or components.

    Examples
    --------
    >>> dataset = simshard.open_dataset("dataset")
    >>> mixture = simshard.mix([dataset["train"], dataset["test"]], weights=[1, 1])
    >>> (batch,) = mixture.loader(batch_size=6)
    >>> np.bincount(batch.sources)
    array([3, 3])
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
    check_same_meaning([split.schema for split in chosen], "mixed")
    return Mixture(chosen, shares)
