"""The exceptions that pyhalide raises."""


class HalideError(Exception):
    """Something is wrong with a definition, a schedule or a run."""


class DefinitionError(HalideError):
    """An expression or a Func's definition has no meaning."""


class ScheduleError(HalideError):
    """A schedule could change the result, or names something that does not exist."""


class RunError(HalideError):
    """A pipeline cannot run on these arguments, or on this machine."""
