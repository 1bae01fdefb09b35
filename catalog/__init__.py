"""What is this call? Its tier, effects and resources, derived from its arguments. No I/O."""
