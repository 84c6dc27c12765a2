"""The schedules that are considered for a CPU, and their features."""
