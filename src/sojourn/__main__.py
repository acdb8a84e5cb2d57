from sojourn.cli import command

command()
