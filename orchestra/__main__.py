from orchestra._cli.main import main

main()
