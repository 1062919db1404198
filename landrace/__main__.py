from landrace.cli.main import main

main()
