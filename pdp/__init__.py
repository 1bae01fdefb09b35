"""May this call run? Facts and the time go in, a verdict with reasons comes out. No I/O."""
