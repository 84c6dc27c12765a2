"""Facts about expressions, and rewrites that keep their values."""
