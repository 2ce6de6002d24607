"""conda_install.py PACKAGE PREFIX: installs a package of conda-forge, and what it needs."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(package, prefix):
    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
