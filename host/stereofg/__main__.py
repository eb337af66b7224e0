from stereofg.cli import main

main()
