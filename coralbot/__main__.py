from coralbot.cli import main

main(prog_name="coralbot")
