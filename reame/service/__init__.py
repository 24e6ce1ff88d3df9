"""The API without HTTP. The server, the command line, batch jobs and Python all come through here."""
