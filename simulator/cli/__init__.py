"""The `mindmeet` command. Each subcommand is a function, whose parameters are its flags."""
