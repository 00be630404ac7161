"""What every command shares to meet its user: the terminal, progress, typed paths and the web server."""
