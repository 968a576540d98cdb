"""Tests on a local two-worker Dask cluster."""

import os
import socket
from importlib.util import find_spec

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import shortlist
from assertions import raises_input_error
from partitioned.helpers import assert_results_close, assert_results_equal, write_partitions
from shortlist.cli import main
from shortlist.examples import textbook
from shortlist.partitioned.input import cluster as cluster_module

LINEAR_SETTINGS = {"repeats": 1, "shapes": False}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def address(client):
    return client.scheduler.address


@pytest.fixture(scope="module")
def in_memory_result(mixed_frame):
    return shortlist.select(mixed_frame, "y", **LINEAR_SETTINGS)


def count_executed_tasks(client):
    """Return the number of tasks that the workers of `client` have executed."""
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_cluster_result_matches_in_memory_result(client, address, mixed_frame, in_memory_result, tmp_path):
    directory = write_partitions(mixed_frame, tmp_path, (700,), "csv")
    initial_task_count = count_executed_tasks(client)
    assert_results_equal(shortlist.select(directory, "y", scheduler=address, **LINEAR_SETTINGS), in_memory_result)
    assert count_executed_tasks(client) > initial_task_count + 20


def test_resampling_runs_on_the_cluster(client, address):
    frame = textbook(80, 8)
    actual = shortlist.select(frame, "y", scheduler=address, **LINEAR_SETTINGS)
    expected = shortlist.select(frame, "y", **LINEAR_SETTINGS)
    initial_task_count = count_executed_tasks(client)
    pd.testing.assert_frame_equal(actual.at("min").stability, expected.at("min").stability)
    assert actual.performance["r2"] == pytest.approx(expected.performance["r2"])
    assert count_executed_tasks(client) > initial_task_count + 5


def test_cli_accepts_a_directory_and_a_scheduler(address, mixed_frame, in_memory_result, tmp_path, capsys):
    directory = write_partitions(mixed_frame, tmp_path)
    main(["select", str(directory), "--target", "y", "--repeats", "1", "--scheduler", address])
    output = capsys.readouterr().out
    for name in in_memory_result.selected:
        assert name in output
    assert "Not available: stability" in output


def test_error_on_a_worker_names_the_file_column_and_row(address, mixed_frame, tmp_path):
    frame = mixed_frame.assign(x3=mixed_frame.x3.mask(mixed_frame.index == 1200, float("inf")))
    with raises_input_error("non_finite_value", "'part-11.parquet'", "'x3'", "row 101"):
        shortlist.select(write_partitions(frame, tmp_path), "y", scheduler=address)


def test_result_is_unchanged_when_a_worker_crashes(client, address, frames_by_family, tmp_path, small_sample):
    def crash_on_seventh_read(partition):
        """Kill the worker at the seventh read of the last partition, which is an expansion pass."""
        if partition.index.max() == 3999:
            read_count = len(list(tmp_path.iterdir()))
            (tmp_path / str(read_count)).touch()
            if read_count == 6:
                os._exit(1)
        return partition

    frame = frames_by_family["binomial"]
    initial_workers = set(client.nthreads())
    dask_frame = dd.from_pandas(frame, npartitions=2)
    crashing_frame = dask_frame.map_partitions(crash_on_seventh_read, meta=dask_frame)
    actual = shortlist.select(crashing_frame, "y", scheduler=address, **LINEAR_SETTINGS)
    assert len(initial_workers - set(client.nthreads())) == 1
    expected = shortlist.select(frame, "y", **LINEAR_SETTINGS)
    assert_results_close(actual, expected)
    pd.testing.assert_frame_equal(actual.evidence, expected.evidence, rtol=1e-5)


def test_unreachable_scheduler_error_names_the_address(mixed_frame, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 0.3)
    # The test binds the port without listening on it, so no other service can be there.
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved_socket.getsockname()[1]}"
        with raises_input_error("scheduler_unreachable", f"'{address}'"):
            shortlist.select(mixed_frame, "y", scheduler=address)


def test_missing_dask_error_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "find_spec", lambda name: None if name == "dask" else find_spec(name))
    with raises_input_error("dask_not_installed", "pip install"):
        shortlist.select(tmp_path, "y")
