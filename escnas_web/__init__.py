"""The site: settings, URLs, accounts, the demo, and the commands that run it."""
