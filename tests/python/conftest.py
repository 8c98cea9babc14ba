"""Keeps the tests away from the user's disk cache, however they are started."""

import os

os.environ["FRIT_CACHE"] = "0"
