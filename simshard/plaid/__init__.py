"""PLAID's storage functions, on simshard's store."""
