"""Taking batches in tests."""


def whole(split, **options):
    """All of a split's items as one batch, in order."""
    (batch,) = split.loader(1000, shuffle=False, **options)
    return batch
