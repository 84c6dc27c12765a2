"""The work that a running pipeline hands to Python, as `ir.Action` objects."""
