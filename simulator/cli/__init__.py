"""The `mindmeet` command. Each subcommand is a function in the file of its name, listed in `main.COMMANDS`.

Its parameters are its flags. It imports what it needs inside itself, so that --help answers at once.

    times: Annotated[int, flag("N", "Takes a value: --times 5.")] = 10,
    brief: Annotated[bool, switch("Takes none: --brief.")] = False,
"""
