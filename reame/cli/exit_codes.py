"""What scripts can rely on. A signal gives 128 plus its number."""

OK = 0
FAILED = 1
BAD_INPUT = 2  # As argparse has it.
NO_CONSENSUS = 3
