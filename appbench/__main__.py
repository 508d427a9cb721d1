import sys

from appbench.cli import main

if __name__ == "__main__":
    sys.exit(main())
