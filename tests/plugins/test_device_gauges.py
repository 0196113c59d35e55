"""The bundled gauges, on a made-up sysfs tree and a stand-in for NVIDIA's library."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from orchestra_cpu import gauges as cpu
from orchestra_openvino import gauges as intel
from rig.compiler import NATIVE, compile_library
from rig.fixtures import or_skip

linux = pytest.mark.skipif(sys.platform != "linux", reason="sysfs and its file names are Linux's")

READ_GPUS = """
import json
from orchestra_cuda.gauges import open_gauges
for index in range(2):
    with open_gauges(index) as gauges:
        print(json.dumps({gauge.name: [gauge.read(), gauge.cumulative] for gauge in gauges}))
    assert all(gauge.read() is None for gauge in gauges), "the library was not shut down"
"""


def write(root, files):
    for name, value in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{value}\n", encoding="utf-8")


def readings(gauges):
    return {gauge.name: value for gauge in gauges if (value := gauge.read()) is not None}


def zone(folder, name, microjoules):
    files = {"name": name, "energy_uj": microjoules, "max_energy_range_uj": 262_000_000_000}
    return {f"class/powercap/{folder}/{file}": value for file, value in files.items()}


def test_a_cpu_with_no_sensors_has_only_what_psutil_gives(tmp_path):
    assert list(readings(cpu.find(tmp_path))) == ["utilisation", "memory"]


@linux
def test_the_cpu_reads_its_own_sensors_in_their_units(tmp_path):
    sensors = {"0/name": "nvme", "0/temp1_input": 99_000, "1/name": "coretemp"}
    sensors |= {"1/temp1_input": 64_000, "1/temp2_input": 61_000}
    write(tmp_path, {f"class/hwmon/hwmon{name}": value for name, value in sensors.items()})
    assert readings(cpu.find(tmp_path))["temperature"] == 64


def test_the_fans_offset_temperature_counts_only_where_there_is_no_other(tmp_path):
    sensor = tmp_path / "class/hwmon/hwmon0"
    write(sensor, {"name": "k10temp", "temp1_label": "Tctl", "temp1_input": 87_000})
    assert readings(cpu.find(tmp_path))["temperature"] == 87
    write(sensor, {"temp2_label": "Tdie", "temp2_input": 60_000})
    assert readings(cpu.find(tmp_path))["temperature"] == 60


def test_the_clock_is_that_of_the_core_at_work_though_an_idle_one_shows_more(tmp_path, monkeypatch):
    for name, cores, kilohertz in (
        ("policy0", "0 1", 3_600_000),
        ("policy2", "", 0),
        ("policy3", "3", 800_000),
    ):
        policy = tmp_path / "devices/system/cpu/cpufreq" / name
        write(policy, {"affected_cpus": cores, "scaling_cur_freq": kilohertz})
    times = iter([(900, 5, 0), (900, 5, 1), (900, 6, 1)])
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: [SimpleNamespace(user=s) for s in next(times)])
    clock = next(gauge for gauge in cpu.find(tmp_path) if gauge.name == "clock")
    assert [clock.read() for _ in range(3)][1:] == [8e8, 3.6e9]


def test_utilisation_is_of_the_cores_that_the_times_cover(tmp_path, monkeypatch):
    """Windows gives those of one group, here 64 of 128."""
    times = iter([SimpleNamespace(user=0, idle=0), SimpleNamespace(user=48, idle=16)])
    monkeypatch.setattr(psutil, "cpu_times", times.__next__)
    monkeypatch.setattr(psutil, "cpu_count", lambda: 128)
    monkeypatch.setattr(cpu, "time", SimpleNamespace(perf_counter=iter([10, 11]).__next__))
    utilisation = cpu.find(tmp_path)[0]
    assert (utilisation.read(), utilisation.read()) == (0, 0.75)


@linux
def test_energy_is_that_of_the_packages_and_survives_a_counter_wrapping(tmp_path):
    def count(first, second):
        write(tmp_path, zone("intel-rapl:0", "package-0", first) | zone("intel-rapl:1", "package-1", second))
        for folder, name in (
            ("intel-rapl:0:0", "core"),
            ("intel-rapl:2", "psys"),
            ("intel-rapl-mmio:0", "package-0"),
        ):
            write(tmp_path, zone(folder, name, second))

    count(261_999_000_000, 5_000_000)
    gauges = cpu.find(tmp_path)
    before = readings(gauges)["power"]
    count(2_000_000, 9_000_000)
    assert readings(gauges)["power"] - before == 3 + 4
    (tmp_path / "class/powercap/intel-rapl:1/energy_uj").unlink()
    assert "power" not in readings(gauges)


def test_the_npu_gives_busy_time_and_whatever_else_its_driver_has(tmp_path):
    assert intel.find(("NPU",), tmp_path) == []
    device = tmp_path / "class/accel/accel0/device"
    write(device, {"npu_busy_time_us": 2_500_000, "npu_current_frequency_mhz": 0})
    gauges = intel.find(("NPU",), tmp_path)
    assert (readings(gauges), gauges[0].cumulative) == ({"utilisation": 2.5}, True)
    write(device, {"npu_current_frequency_mhz": 1400, "npu_memory_utilization": 68_714_496})
    assert readings(gauges) == {"utilisation": 2.5, "clock": 1.4e9, "memory": 68_714_496}
    assert intel.find(("GPU",), tmp_path) == intel.find(("NPU", "CPU"), tmp_path) == []


@pytest.mark.slow
@linux
def test_each_gpu_is_found_by_its_bus_and_read_in_nvidias_units(tmp_path):
    for name in ("libnvidia-ml.so.1", "libcuda.so.1"):
        or_skip(compile_library, tmp_path / name, NATIVE / "nvml.c")
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", READ_GPUS], env=environment)
    old, new = map(json.loads, printed.splitlines())
    assert (old["power"], old["utilisation"]) == ([31.5, False], [0, False])
    assert old["memory"] == [301 * 2**20, False]
    assert new == {
        "utilisation": [0.87, False],
        "power": [9000, True],
        "temperature": [71, False],
        "clock": [1.98e9, False],
        "memory": [3 * 2**30, False],
    }


def test_without_nvidias_package_there_are_no_gauges(monkeypatch):
    from orchestra_cuda.gauges import open_gauges

    monkeypatch.setitem(sys.modules, "pynvml", None)
    with open_gauges(0) as gauges:
        assert gauges == []


@pytest.mark.slow
def test_openvino_on_the_cpu_opens_its_gauges(project, openvino):
    outcome = project.run(run={"duration": 3}, provider="openvino", device="CPU", rate=20).expect(0)
    assert not outcome.said("gauge_failed")
    assert outcome.case["gauges"]["memory"]["source"] == "CPU"
