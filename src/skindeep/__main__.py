from skindeep.cli import main

main()
