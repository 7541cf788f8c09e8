"""A Parquet file gives the model that its CSV gives."""

import io
import unicodedata
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest


def table_of(text):
    options = pyarrow.csv.ConvertOptions(null_values=[""], strings_can_be_null=True)
    return pyarrow.csv.read_csv(io.BytesIO(text.encode()), convert_options=options)


def as_parquet(table, **options):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(table, stream, **options)
    return stream.getvalue()


def replaced(name, change):
    def replace(table):
        return table.set_column(table.schema.get_field_index(name), name, change(table[name]))

    return replace


def decomposed(column):
    return pa.array(city and unicodedata.normalize("NFD", city) for city in column.to_pylist())


STORED_AS = {
    "plain": lambda table: table,
    "a dictionary": replaced("city", lambda column: column.dictionary_encode()),
    "large strings": replaced("city", lambda column: column.cast(pa.large_string())),
    "decomposed letters": replaced("city", decomposed),
    "floats for whole numbers": replaced("visits", lambda column: column.cast(pa.float64())),
    "small integers": replaced("visits", lambda column: column.cast(pa.uint8())),
    "an index": lambda t: t.append_column("__index_level_0__", pa.array(range(len(t)))),
}


@pytest.mark.parametrize("form", STORED_AS)
def test_the_same_table_gives_the_same_model(command, shops, form):
    text = shops() + ",3,1.50,no\nOslo,,,yes\n"
    command.train(text, out="from-csv")
    command.train(as_parquet(STORED_AS[form](table_of(text)), row_group_size=100))
    assert command.bits() == command.bits("from-csv")


def test_a_model_from_csv_scores_parquet(command, shops):
    command.train(shops())
    new = shops(40, seed=1)
    Path("new.parquet").write_bytes(as_parquet(table_of(new).select(["price", "city", "visits"])))
    lines = command.ok("predict", "model", "new.parquet").out.splitlines()[1:]
    assert list(map(float, lines)) == command.predict(new)


def test_numbers_keep_their_point_beside_text_with_decimal_commas(command):
    amounts = [1.125, 2.375, 3.625, 4.875] * 10
    table = pa.table({"a": amounts, "b": ["1,5", "2,25"] * 20, "y": [True, False] * 20})
    notes = command.train(as_parquet(table)).err
    assert "read with decimal commas: b\n" in notes
    assert "the positive class is 'True'" in notes


def test_faults_name_the_row_or_the_column(command, shops):
    table = table_of(shops() + "Oslo,1,1.00,maybe\n")
    assert "data.csv, row 301: the label 'y' has a third class" in command.error(
        *command.training(as_parquet(table))
    )
    nested = as_parquet(table_of(shops()).append_column("tags", pa.array([{"a": 1}] * 300)))
    assert "the column 'tags' holds struct" in command.error(*command.training(nested))
    command.train(nested, "--ignore", "tags")
    twice = table.rename_columns(["city", "City", "price", "y"])
    assert "'city' is repeated" in command.error(*command.training(as_parquet(twice)))
    assert "no data rows" in command.error(*command.training(as_parquet(table[:0])))


def test_a_cut_off_file_is_refused(command, shops):
    whole = as_parquet(table_of(shops()))
    assert "data.csv: the file is cut off or damaged" in command.error(
        *command.training(whole[:-40])
    )


def test_sparks_timestamps_keep_any_year(command):
    days = [datetime(9999, 12, 31), datetime(2024, 1, 1, 12)]
    table = pa.table({"until": days * 5, "y": [0, 1] * 5})
    stored = as_parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    command.train(stored, "--categorical", "until")
    assert command.values("until") == ["9999-12-31", "2024-01-01 12:00:00"]


def test_lists_of_categories_in_several_row_groups(command):
    tags = pa.ListArray.from_arrays(range(0, 21, 2), pa.array(list("abcd") * 5).dictionary_encode())
    command.train(as_parquet(pa.table({"tags": tags, "y": [0, 1] * 5}), row_group_size=3))
    assert command.values("tags") == list("abcd")
