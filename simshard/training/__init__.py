"""The training loader: epochs, batches, normalisation, prefetching and mixtures."""
