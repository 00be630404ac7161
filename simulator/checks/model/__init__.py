"""`mindmeet check --model`: what a server supports, and whether its model understands games."""
