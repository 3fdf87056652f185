"""The data that every package shares: samples, trees, manifests, reports and errors."""
