"""Learning a label job: examples, the classifier, and the tests that decide when to trust it. No model and no I/O."""
