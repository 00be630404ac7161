"""People's seats: their questions, forms and links, in the terminal and the browser."""
