"""Keys, tokens and OAuth clients as both apps know them, apart from where they are stored."""
