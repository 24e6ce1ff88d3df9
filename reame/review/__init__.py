"""`reame review`: a person checks the rows of a job, in a browser or a spreadsheet."""
