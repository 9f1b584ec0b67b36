from superpod.cli import main

main()
