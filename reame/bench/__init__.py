"""What `reame bench` measures, and how it shows it."""
