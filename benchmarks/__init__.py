"""Speed, size and memory, beside simshard's peers. `docs/performance.md` has the method."""
