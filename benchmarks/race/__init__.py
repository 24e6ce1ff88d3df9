"""A race between servers of OpenAI's API, timed from outside. docs/race.md says how to run it."""
