"""What a visitor can do. Pages and API operations both call these, so they cannot disagree."""
