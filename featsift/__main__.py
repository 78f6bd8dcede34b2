from featsift.cli import main

main()
