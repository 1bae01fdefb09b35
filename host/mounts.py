"""The mounts that can hang, because a server or a program answers for them."""

import asyncio
import logging

import psutil

from remit.catalog.identities import fold

REFRESH_SECONDS = 2
_LOCAL = frozenset({
    "apfs", "bcachefs", "binfmt_misc", "bpf", "btrfs", "cgroup", "cgroup2",
    "configfs", "debugfs", "devfs", "devpts", "devtmpfs", "efivarfs", "erofs", "ext2", "ext3",
    "ext4", "f2fs", "fusectl", "hfs", "hugetlbfs", "mqueue", "nsfs", "overlay", "proc", "pstore",
    "ramfs", "securityfs", "selinuxfs", "squashfs", "sysfs", "tmpfs", "tracefs", "xfs", "zfs",
})  # fmt: skip

log = logging.getLogger(__name__)
# Where they are, folded. Remit's own code lies on `/`, so that one is not worth avoiding.
remote: frozenset[str] = frozenset()


def refresh() -> None:
    """Reads the kernel's table, and touches no mount."""
    global remote
    mounts = psutil.disk_partitions(all=True)
    remote = frozenset(fold(m.mountpoint) for m in mounts if m.fstype not in _LOCAL) - {"/"}


async def watch() -> None:
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        try:
            await asyncio.to_thread(refresh)
        except OSError as error:
            log.warning("Could not read the table of mounts: %s", error)
