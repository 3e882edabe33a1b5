"""slc sweep and plot."""

COMMANDS = ()
