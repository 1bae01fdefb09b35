"""`remit connect`: sets a coding agent up to work through Remit, and takes that back."""
