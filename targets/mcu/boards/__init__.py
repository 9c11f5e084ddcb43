"""The boards on which a C target becomes an instrument."""
