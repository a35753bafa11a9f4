from dibs.cli import main

main()
