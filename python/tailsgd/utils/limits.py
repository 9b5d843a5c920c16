"""This process's memory and CPU limits, and checks that an allocation is within them.

The cgroup files are read here, because joblib, Dask and psutil miss the limits of nested cgroups.
"""

import math
import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# A fit's measured peak: the column statistics, and each model's iterate, average, tangents and
# result.
_BYTES_PER_FEATURE = 16
_BYTES_PER_WEIGHT = 72
_MAX_UNCHECKED_BYTES = 2**28
_PROC_DIRECTORY = Path("/proc/self")


def check_model_memory(
    feature_count: int, model_count: int, bytes_per_weight: int = _BYTES_PER_WEIGHT
) -> None:
    _check_memory(
        feature_count * (_BYTES_PER_FEATURE + model_count * bytes_per_weight),
        f"training {model_count:,} model(s) of {feature_count:,} features",
        "If few of the indices are used, renumber them or hash them into a smaller range",
    )


def check_copy_memory(byte_count: int) -> None:
    advice = "C-ordered and CSR arrays of floats need no conversion"
    _check_memory(byte_count, "converting X to rows", advice)


def _check_memory(byte_count: int, operation: str, advice: str) -> None:
    """Raises ValueError for an allocation that would get the process killed."""
    if byte_count > _MAX_UNCHECKED_BYTES and byte_count > (limit := get_memory_limit()):
        raise ValueError(
            f"{operation} needs about {byte_count / 1e9:,.1f} GB of memory, and this process's "
            f"limit is {limit / 1e9:,.1f} GB. {advice}"
        )


def get_memory_limit() -> int:
    """The minimum of physical memory, RLIMIT_AS and the cgroup limits, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_read_memory_limits()]
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(address_space)
    return min(limits)


def get_cpu_count() -> int:
    """The minimum of the affinity mask's size and the cgroup CPU quotas, rounded up."""
    return min([os.process_cpu_count() or 1, *_read_cpu_quotas()])


@cache
def _read_memory_limits() -> list[int]:
    # In v1, memory.stat also has the limits of ancestors that a container's mount hides.
    texts = (
        _read_files(directory, "memory.max", "memory.limit_in_bytes", "memory.stat")
        for directory in _find_cgroup_directories("memory")
    )
    pattern = r"(?m)^(?:hierarchical_memory_limit )?(\d+)$"
    return [int(limit) for text in texts for limit in re.findall(pattern, text)]


@cache
def _read_cpu_quotas() -> list[int]:
    # Both versions give a quota and then a period. An unlimited quota is "max" or -1.
    texts = (
        _read_files(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for directory in _find_cgroup_directories("cpu")
    )
    matches = (re.match(r"([1-9]\d*)\s+([1-9]\d*)", text) for text in texts)
    return [math.ceil(int(match[1]) / int(match[2])) for match in matches if match]


def _find_cgroup_directories(controller: str) -> Iterator[Path]:
    """This process's cgroup and its mounted ancestors, in the v1 and v2 hierarchies."""
    memberships = re.findall(r"(?m)^\d+:(.*?):(.*)$", _read_files(_PROC_DIRECTORY, "cgroup"))
    mounts = re.findall(
        r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$",
        _read_files(_PROC_DIRECTORY, "mountinfo"),
    )
    for *escaped_paths, filesystem, options in mounts:
        root, mount_point = (
            re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)
            for path in escaped_paths
        )
        key = controller if filesystem == "cgroup" else ""  # v2 lists no controllers
        for controllers, path in memberships:
            is_member = key in controllers.split(",") and key in ("", *options.split(","))
            if is_member and Path(path).is_relative_to(root):
                relative = Path(path).relative_to(root)
                if ".." not in relative.parts:  # else it is outside this cgroup namespace
                    yield from (mount_point / part for part in (relative, *relative.parents))


def _read_files(directory: Path, *names: str) -> str:
    """The concatenated text of those files that are readable."""
    text = ""
    for name in names:
        with suppress(OSError):
            text += os.fsdecode((directory / name).read_bytes())
    return text
