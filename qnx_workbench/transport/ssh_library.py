"""asyncssh, imported quietly: it warns about DSA on import, which would land on the person's screen."""

import warnings

with warnings.catch_warnings(action="ignore"):
    import asyncssh

__all__ = ["asyncssh"]
