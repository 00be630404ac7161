"""Single episodes for a reader: transcripts, and the list and the pages of the report and the view."""
