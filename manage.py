#!/usr/bin/env python
from escnas_web.cli import main

if __name__ == "__main__":
    main()
