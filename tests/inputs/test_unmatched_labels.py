"""The note about a catalogue that has a label for no frequent item."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.mining import run_job, write_config


@pytest.mark.parametrize(("catalogue_item", "note_count"), [("007", 0), ("7", 1)])
def test_mine_catalogue_labels_notes_items_only_if_none_matches(engine, tmp_path, catalogue_item, note_count):
    lines = pa.table({"receipt": [0, 0, 1, 1], "sku": ["007", "008", "007", "008"]})
    pq.write_table(lines, tmp_path / "sales.parquet")
    (tmp_path / "products.csv").write_text(f"sku,name\n{catalogue_item},Tea\n")
    config = {
        "input": {"path": str(tmp_path / "sales.parquet"), "basket": "receipt", "item": "sku"},
        "catalogue": {"path": str(tmp_path / "products.csv"), "item": "sku", "label": "name"},
        "itemsets": {"min_count": 2},
        "rules": {"min_confidence": 0.2},
        "output": {"path": str(tmp_path / "out")},
    }

    notes = run_job(engine, write_config(tmp_path, config)).manifest["notes"]

    assert len(notes) == note_count
    for note in notes:
        assert "007, 008" in note
        assert "catalogue.label" in note
