"""slc check and report."""

COMMANDS = ()
