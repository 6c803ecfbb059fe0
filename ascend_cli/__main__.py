from ascend_cli.app import main

main()
