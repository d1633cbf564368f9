import numpy as np
import pytest
from msgspec import msgpack

from phasecast.processors.snapshots import StateRestoreError, remap_columns
from phasecast.processors.topology import TOPOLOGY
from phasecast.schemas.applications import AppWindow
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import Settings
from tests.formats.resume import RELEASED, load_checkpoint


@pytest.fixture(params=TOPOLOGY, ids=lambda node: node.name)
def processor(request, bundle):
    processor = request.param.create_processor(bundle, Settings())
    if request.param.name == "application":  # it has no released checkpoint
        window = AppWindow(cluster="c", id="", start_ms=0, end_ms=5000, chunk_index=0, apps=())
        processor.process_messages([window], 0)
    else:
        processor.restore_state(load_checkpoint(RELEASED, request.param).snapshot)
    return processor


def test_field_renamed_without_a_migration_is_an_error(processor):
    snapshot = processor.snapshot_state()
    with pytest.raises(StateRestoreError, match="last_message_ms"):
        processor.restore_state(snapshot.replace(b"last_arrival_ms", b"last_message_ms"))
    assert processor.snapshot_state() == snapshot


@pytest.mark.parametrize("value", [[], {}, {"by_name": {"c": 1}}, "current version"])
def test_invalid_snapshot_raises_restore_error(processor, value):
    if value == "current version":
        value = {"version": msgpack.decode(processor.snapshot_state())["version"]}
    with pytest.raises(StateRestoreError):
        processor.restore_state(msgpack.encode(value))


def test_snapshot_from_a_later_release_is_fatal_rather_than_discarded(processor):
    with pytest.raises(PhasecastError, match="upgrade phasecast") as raised:
        processor.restore_state(msgpack.encode({"version": 99}))
    assert not isinstance(raised.value, StateRestoreError)


def test_columns_are_mapped_by_name():
    rows = np.array([[1.0, 2.0], [3.0, 4.0]]).tobytes()
    remapped = np.frombuffer(remap_columns(rows, ["a", "b"], ["b", "new", "a"]))
    np.testing.assert_array_equal(remapped, [2, np.nan, 1, 4, np.nan, 3])


@pytest.mark.parametrize(("size", "columns"), [(24, ["a", "b"]), (16, ["a", "renamed"])])
def test_partial_row_or_unknown_column_is_an_error(size, columns):
    with pytest.raises(ValueError, match=r"reshape|unknown column 'b'"):
        remap_columns(bytes(size), ["a", "b"], columns)
