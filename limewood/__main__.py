from limewood.cli.commands import main

main()
