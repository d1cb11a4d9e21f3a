import pytest

from arrowtok.core.jobs import cores

V2 = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
V1 = "40 36 0:36 {} {} rw,relatime - cgroup cgroup rw,memory\n"
UNLIMITED = 9223372036854771712
LAYOUTS = {
    "v2, on an ancestor": (
        "0::/slurm/job/step/task\n",
        V2,
        {
            "slurm/memory.max": 9000,
            "slurm/job/memory.max": 1000,
            "slurm/job/step/memory.max": 2000,
            "slurm/job/step/task/memory.max": "max",
            "slurm/other/memory.max": 1,
        },
    ),
    "v2, in a container": ("0::/\n", V2, {"memory.max": 1000}),
    "v1, beside an empty v2": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job/step\n0::/\n",
        V1.format("/", "/sys/fs/cgroup/memory"),
        {
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/other/memory.limit_in_bytes": 1,
            "memory/slurm/job/memory.limit_in_bytes": 1000,
            "memory/slurm/job/step/memory.limit_in_bytes": UNLIMITED,
        },
    ),
    "v1, nested in a container with its own mount": (
        "4:cpu,memory:/docker/id/inner\n",
        V1.format("/docker/id", "/sys/fs/cgroup/both"),
        {"both/memory.limit_in_bytes": 2000, "both/inner/memory.limit_in_bytes": 1000},
    ),
    "v1, on an ancestor that is hidden": (
        "4:memory:/pod/id\n",
        V1.format("/pod/id", "/sys/fs/cgroup/memory"),
        {"memory/memory.stat": "cache 1\nhierarchical_memory_limit 1000\nrss 2"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_is_the_tightest_limit_on_this_process(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "_ROOT", tmp_path)
    assert cores.usable_memory() > 1 << 20
    groups, mounts, limits = LAYOUTS[layout]
    files = {f"sys/fs/cgroup/{name}": f"{limit}\n" for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.usable_memory() == 1000


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"job/cpu.max": "100 100000", "job/step/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 8),
        ({"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
    ],
)
def test_cores_are_limited_by_the_tightest_quota(files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "_ROOT", tmp_path)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "0::/job/step\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores._apply_quota.__wrapped__(8) == expected
