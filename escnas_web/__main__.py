from escnas_web.cli import main

main()
