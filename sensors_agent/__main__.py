from sensors_agent.cli import main

main()
