"""Installs packages of conda-forge, and what they need."""

import argparse
import asyncio
import os

from rattler import VirtualPackage, install, solve


async def main(arguments):
    records = await solve(["conda-forge"], arguments.packages, virtual_packages=VirtualPackage.detect())
    records = [record for record in records if record.name.normalized.startswith(arguments.only)]
    await install(records, arguments.prefix, show_progress=False)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", default="", help="leave out the packages whose names do not start with this")
parser.add_argument("prefix")
parser.add_argument("packages", nargs="+")
asyncio.run(main(parser.parse_args()))
# rattler's worker threads may still call into Python, and crash while it shuts down.
os._exit(0)
