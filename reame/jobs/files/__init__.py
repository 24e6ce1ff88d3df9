"""Read the files that describe a job: its job file, schema, labels and examples."""
