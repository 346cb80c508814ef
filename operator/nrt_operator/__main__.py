from nrt_operator.cli.main import main

main(prog_name="nrt")
