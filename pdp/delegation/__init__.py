"""What a person hands to an agent, and how it narrows."""
