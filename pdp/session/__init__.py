"""What a session has used and seen."""
