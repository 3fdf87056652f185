"""Operations on a stored dataset: audit, repair, remove, compact and download."""
