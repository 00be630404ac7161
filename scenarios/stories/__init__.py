"""Matrix games told as stories, and their library."""
