from simshard.cli.app import app

app(prog_name="simshard")
