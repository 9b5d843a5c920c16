"""Memory and CPU limits, read from mock /proc and cgroup trees."""

import os
import resource

import numpy as np
import pytest
import scipy.sparse as sp

import tailsgd as ts
from tailsgd.utils import limits
from tailsgd.utils.validation import resolve_thread_count

GB = 10**9
HOST_MEMORY, HOST_CPU_COUNT = 64 * GB, 16
V1_UNLIMITED = 2**63 - 4096
# Each mount is its root, its mount point, its filesystem type and its options.
V2_MOUNTS = [("/", "v2", "cgroup2", "rw,nsdelegate")]
V1_MOUNTS = [
    ("/", "cpuset", "cgroup", "rw,cpuset"),
    ("/", "cpu", "cgroup", "rw,cpu,cpuacct"),
    ("/", "memory", "cgroup", "rw,memory"),
]


def clear_caches():
    limits._read_memory_limits.cache_clear()
    limits._read_cpu_quotas.cache_clear()


@pytest.fixture
def mock_cgroups(tmp_path, monkeypatch):
    def write_tree(memberships, mounts, files):
        lines = ["21 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"] + [
            f"30 21 0:26 {root} {tmp_path}/{mount_point} rw shared:4 - {filesystem} none {options}"
            for root, mount_point, filesystem, options in mounts
        ]
        files = files | {"proc/cgroup": memberships, "proc/mountinfo": "\n".join(lines)}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(limits, "_PROC_DIRECTORY", tmp_path / "proc")
    monkeypatch.setattr(os, "process_cpu_count", lambda: HOST_CPU_COUNT)
    sysconf, pages = os.sysconf, {"SC_PHYS_PAGES": HOST_MEMORY // 4096, "SC_PAGE_SIZE": 4096}
    monkeypatch.setattr(os, "sysconf", lambda name: pages.get(name) or sysconf(name))
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    clear_caches()
    yield write_tree
    clear_caches()


def get_limits():
    return limits.get_memory_limit(), resolve_thread_count(-1)


def make_v1_files(path, memory_limit, cpu_quota):
    return {
        f"memory/{path}/memory.limit_in_bytes": memory_limit,
        f"cpu/{path}/cpu.cfs_quota_us": cpu_quota,
        f"cpu/{path}/cpu.cfs_period_us": 100_000,
    }


def make_v2_files(path, memory_limit, cpu_quota):
    return {f"v2/{path}/memory.max": memory_limit, f"v2/{path}/cpu.max": f"{cpu_quota} 100000"}


@pytest.mark.parametrize("limited_path", [".", "a", "a/b:c"])
@pytest.mark.parametrize("version", [1, 2])
def test_the_lowest_limit_of_any_ancestor_applies(mock_cgroups, version, limited_path):
    make_files = make_v1_files if version == 1 else make_v2_files
    files = make_files("sibling", GB, 100_000)
    for path in ".", "a", "a/b:c":
        is_limited = path == limited_path
        files |= make_files(path, *((2 * GB, 250_000) if is_limited else (8 * GB, 800_000)))
    if version == 1:
        memberships = "5:cpuset:/sibling\n4:memory:/a/b:c\n3:cpu,cpuacct:/a/b:c\n0::/sibling"
        mock_cgroups(memberships, V1_MOUNTS + V2_MOUNTS, files)
    else:
        mock_cgroups("0::/a/b:c", V2_MOUNTS, files)
    assert get_limits() == (2 * GB, 3)


@pytest.mark.parametrize(
    "files",
    [
        make_v1_files("a", V1_UNLIMITED, -1),
        make_v2_files("a", "max", "max"),
        make_v2_files("a", 2 * HOST_MEMORY, 200 * 100_000),
        {"v2/a/memory.max": "", "v2/a/cpu.max": "100000 0", "v2/a/memory.stat": "anon 4096"},
        {},
    ],
    ids=["v1", "v2", "above_the_host", "malformed", "no_controller"],
)
def test_the_host_limits_apply_to_an_unlimited_cgroup(mock_cgroups, files):
    mock_cgroups("4:memory:/a\n3:cpu,cpuacct:/a\n0::/a", V1_MOUNTS + V2_MOUNTS, files)
    assert get_limits() == (HOST_MEMORY, HOST_CPU_COUNT)


def test_the_host_limits_apply_without_proc(mock_cgroups):
    assert get_limits() == (HOST_MEMORY, HOST_CPU_COUNT)


def test_a_container_mounts_its_own_cgroup_as_the_root(mock_cgroups):
    mounts = [(r"/pod\134x2d1/my\040job", *fields) for _, *fields in V1_MOUNTS]
    files = make_v1_files(".", V1_UNLIMITED, 50_000)
    files["memory/memory.stat"] = f"cache 4096\nhierarchical_memory_limit {3 * GB}\ntotal_rss 1"
    mock_cgroups("4:memory:/pod\\x2d1/my job\n3:cpu,cpuacct:/pod\\x2d1/my job", mounts, files)
    assert get_limits() == (3 * GB, 1)


@pytest.mark.parametrize(("path", "root"), [("/../other", "/"), ("/other", "/container")])
def test_a_mount_of_another_cgroup_is_ignored(mock_cgroups, path, root):
    mock_cgroups(f"0::{path}", [(root, "v2", "cgroup2", "rw")], make_v2_files(".", GB, 100_000))
    assert get_limits() == (HOST_MEMORY, HOST_CPU_COUNT)


def test_cgroups_are_cached_but_affinity_and_rlimit_are_not(mock_cgroups, monkeypatch):
    mock_cgroups("0::/", V2_MOUNTS, make_v2_files(".", 4 * GB, 400_000))
    assert get_limits() == (4 * GB, 4)
    mock_cgroups("0::/", V2_MOUNTS, make_v2_files(".", GB, 100_000))
    assert get_limits() == (4 * GB, 4)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (3 * GB, resource.RLIM_INFINITY))
    assert get_limits() == (3 * GB, 2)


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 1), (8, 8), (-1, 4), (-2, 3), (-9, 1)])
def test_only_negative_n_jobs_depends_on_the_quota(mock_cgroups, n_jobs, expected):
    mock_cgroups("0::/", V2_MOUNTS, make_v2_files(".", "max", 400_000))
    assert resolve_thread_count(n_jobs) == expected


def test_allocations_above_the_cgroup_limit_are_rejected(mock_cgroups):
    mock_cgroups("0::/a/b", V2_MOUNTS, make_v2_files("a", GB, "max"))
    limits.check_copy_memory(GB)
    with pytest.raises(ValueError, match=r"converting X .* 1\.5 GB .* limit is 1\.0 GB"):
        limits.check_copy_memory(3 * GB // 2)
    X = sp.csr_array((np.ones(2), [0, 1], [0, 1, 2]), (2, 50_000_000))
    with pytest.raises(ValueError, match=r"50,000,000 features .* limit is 1\.0 GB"):
        ts.SGDClassifier().fit(X, [0, 1])
