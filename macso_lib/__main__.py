"""`python -m macso_lib` is the same as `macso`."""

from macso_lib.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
