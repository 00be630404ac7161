"""The findings of a run, and their forms: text, the HTML report and the live view."""
