"""The operators. Import them from ``hotrow``."""
