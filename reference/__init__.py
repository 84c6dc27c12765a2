"""The two engines that define what a pipeline means."""
