"""Records, the run directory that stores them, and the statistics derived from them."""
