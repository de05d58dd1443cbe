"""`python -m symnn`."""

from .cli import main

raise SystemExit(main())
