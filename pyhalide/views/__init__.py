"""Pictures of a pipeline and its schedule, as text and as self-contained HTML pages."""
