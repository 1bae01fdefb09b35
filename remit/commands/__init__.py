"""One module for each command. Each imports only what it needs, when it needs it."""
