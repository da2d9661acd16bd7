"""Everything that `msa` raises on purpose."""


class MsaError(Exception):
    """The base of every error in `msa`."""


class InputError(MsaError, ValueError):
    """A file, program, target or option is not valid."""


class NoFitError(MsaError):
    """What the program requires in alternate memory does not fit there."""


class UnsafePlanError(MsaError):
    """Running the plan would corrupt a value or break one of the target's limits."""
