"""The memory that a workspace retains."""

import gc
import weakref

import pytest

from shortlist.examples import textbook
from shortlist.ui.state.workspace import Workspace


@pytest.mark.slow
def test_replaced_tables_are_released_and_only_previous_file_is_retained():
    workspace = Workspace()
    files = [textbook(30, 6, seed).to_csv(index=False).encode() for seed in range(3)]
    table_references = []
    for file in files:
        workspace.open_file(file, "table.csv")
        workspace.pending_load.job.wait()
        workspace.finish_load()
        workspace.submit_design().wait()
        table_references.append(weakref.ref(workspace.table))
    gc.collect()
    assert [reference() for reference in table_references] == [None, None, workspace.table]
    assert workspace.size_bytes == 8 * 30 * 7 + len(files[1]) + len(files[2])
