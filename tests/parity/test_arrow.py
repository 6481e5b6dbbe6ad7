"""The reader of Parquet and Arrow, on files from pyarrow, pandas and datasets."""

import gzip
import json
import random
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import ROOT, RUNS_ALL, json_lines, run
from random_tables import CODECS, random_table, write_every_way

TABLE = pa.table(
    {
        "text": [f"row {i} of the table" for i in range(40)],
        "tags": [[i % 3] * (i % 4) for i in range(40)],
    }
)


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Gives what arrow_rows.c prints for each file; with --all, under the sanitizers."""
    program = tmp_path_factory.mktemp("arrow") / "arrow_rows"
    source = Path(__file__).with_name("arrow_rows.c")
    options = ["-D_GNU_SOURCE", f"-I{ROOT}/runtime", f"-I{ROOT}/runtime/include", "-o", program]
    if RUNS_ALL:
        options += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        options += ROOT.glob("runtime/formats/arrow*.c")
    libraries = [ROOT / "build/lib/ginc/libginc_runtime.a", "-ljansson", "-lutf8proc", "-lm"]
    run("cc", *options, source, *libraries, "-Wl,--no-as-needed", "-lstdc++")
    module = {
        "GINC_ARROW": str(ROOT / "build/lib/ginc/libginc_arrow.so"),
        "ASAN_OPTIONS": "allocator_may_return_null=1",  # for damaged lengths
    }

    def read_files(*paths, **env):
        found = json_lines(run(program, *paths, env=module | env))
        assert len(found) == len(paths)
        return found

    return read_files


def write(table, path, layout, **options):
    if layout == "parquet":
        pq.write_table(table, path, row_group_size=10, **options)
    else:
        with getattr(pa.ipc, f"new_{layout}")(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=10)
    return path.read_bytes()


def save_each(folder, contents):
    paths = [folder / f"{i}.data" for i in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def flip(content, at, bit):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def test_random_tables_read_back_the_same(read, tmp_path):
    seeds, written = range(200 if RUNS_ALL else 15), 0
    for seed in seeds:
        table, schema, rows = random_table(seed)
        try:
            table.validate(full=True)
        except pa.ArrowInvalid:  # as pyarrow builds an empty dictionary under a null struct
            continue
        paths = write_every_way(table, tmp_path / "table", seed)
        written += len(paths)
        # As text, so that the order of columns counts, and 1, 1.0 and True differ.
        wanted = json.dumps({"schema": schema, "rows": rows})
        for path, found in zip(paths, read(*paths), strict=True):
            assert json.dumps(found) == wanted, (seed, path, found.get("error"))
        column = random.Random(seed).choice([*schema, "absent"])
        chosen = rows[:1] + [{k: v for k, v in row.items() if k == column} for row in rows[1:]]
        for path, found in zip(paths, read(*paths, COLUMN=column), strict=True):
            assert found == {"schema": schema, "rows": chosen}, (seed, path, column)
    assert written > 0.98 * 12 * len(seeds)


def test_rarer_layouts_and_a_row_group_of_many_batches(read, tmp_path):
    kinds = pa.array([0, 1, 0], pa.int8())
    choices = [pa.array([1, 2, 3]), pa.array(["a", "b", "c"])]
    table = pa.table(
        {
            "fixed": pa.array([[1, 2], None, [3, None]], pa.list_(pa.int8(), 2)),
            "view": pa.array([[1], [], [2, 3]], pa.list_view(pa.int8())),
            "runs": pa.RunEndEncodedArray.from_arrays([2, 3], ["x", None]),
            "sparse": pa.UnionArray.from_sparse(kinds, choices),
            "dense": pa.UnionArray.from_dense(kinds, pa.array([0, 0, 2], pa.int32()), choices),
            "json": pa.array(["{}", "[1]", None], pa.json_()),
        }
    )
    write(table, tmp_path / "rare", "stream")
    long = pa.table({"id": range(10_000), "ids": [[i] * (i % 3) for i in range(10_000)]})
    pq.write_table(long, tmp_path / "long")
    found = read(tmp_path / "rare", tmp_path / "long")
    assert [each["rows"] for each in found] == [table.to_pylist(), long.to_pylist()]


def test_pandas_unnamed_index_is_no_column(read, tmp_path):
    frame = pd.DataFrame({"id": ["x", "y", "z"], "label": pd.Categorical(["b", None, "a"])})
    frame.iloc[[2, 0, 1]].to_parquet(tmp_path / "unnamed")
    frame.iloc[[2, 0, 1]].set_index("id").to_parquet(tmp_path / "named")
    assert "__index_level_0__" in pq.read_schema(tmp_path / "unnamed").names
    rows = [{"id": "z", "label": "a"}, {"id": "x", "label": "b"}, {"id": "y", "label": None}]
    for found in read(tmp_path / "unnamed", tmp_path / "named"):
        assert (sorted(found["schema"]), found["rows"]) == (["id", "label"], rows)


def test_class_names_come_from_the_metadata(read, tmp_path):
    names = ["z", "a"]
    label = datasets.ClassLabel(names=names)
    features = {
        "label": label,
        "tags": datasets.List(label),
        "large": datasets.LargeList(label),
        "meta": {"feature": label, "count": datasets.Value("int64")},
        "spans": datasets.List({"kind": label}),
    }
    row = {
        "label": -1,
        "tags": [1, 0],
        "large": [1],
        "meta": {"feature": 1, "count": 1},
        "spans": [{"kind": 0}],
    }
    data = datasets.Dataset.from_list([row], datasets.Features(features))
    data.to_parquet(tmp_path / "new")
    data.save_to_disk(tmp_path / "folder")

    # Before version 4, datasets wrote lists in these two ways.
    recorded = json.loads(data.data.schema.metadata[b"huggingface"])
    old = recorded["info"]["features"]
    old["tags"]["_type"] = "Sequence"
    old["spans"] = [old["spans"]["feature"]]
    table = data.data.table.replace_schema_metadata({"huggingface": json.dumps(recorded)})
    pq.write_table(table, tmp_path / "old")

    named = {"type": "integer", "names": names}
    schema = {
        "label": named,
        "tags": named | {"is_list": True},
        "large": named | {"is_list": True},
        "meta": {"type": "object", "fields": {"feature": named, "count": {"type": "integer"}}},
        "spans": {"type": "object", "is_list": True, "fields": {"kind": named}},
    }
    for found in read(tmp_path / "new", tmp_path / "old", *tmp_path.glob("folder/*.arrow")):
        assert found == {"schema": schema, "rows": [row]}


@pytest.mark.parametrize("layout", ["parquet", "file", "stream"])
def test_a_truncated_file_is_an_error(read, tmp_path, layout):
    whole = write(TABLE, tmp_path / "whole", layout)
    # A stream's batches end at multiples of 8, where Arrow itself would notice nothing.
    paths = save_each(tmp_path, [whole[:n] for n in range(8, len(whole), 1 if RUNS_ALL else 8)])
    for path, found in zip(paths, read(*paths), strict=True):
        assert found["error"].startswith(f"{path}: the ") and "truncated" in found["error"]


@pytest.mark.parametrize("codec", CODECS)
def test_a_page_that_fails_its_checksum_is_an_error(read, tmp_path, codec):
    path = tmp_path / "whole"
    whole = write(TABLE, path, "parquet", compression=codec, write_page_checksum=True)
    # A column's dictionary and its last page each end with bytes that a checksum covers.
    chunks = [pq.read_metadata(path).row_group(i).column(j) for i in range(4) for j in range(2)]
    ends = [chunk.data_page_offset for chunk in chunks]
    ends += [chunk.dictionary_page_offset + chunk.total_compressed_size for chunk in chunks]
    paths = save_each(tmp_path, [flip(whole, end - 1, 0) for end in ends])
    for i, (path, found) in enumerate(zip(paths, read(*paths), strict=True)):
        before = i % 8 // 2 * 10
        assert found["rows"] == TABLE.to_pylist()[:before]
        assert found["error"].startswith(f"{path}: the Parquet file is damaged")
        assert f"row {before + 1} " in found["error"] and "checksum" in found["error"]


@pytest.mark.parametrize("layout", ["parquet", "file", "stream"])
def test_damage_anywhere_never_crashes_or_loses_rows(read, tmp_path, layout):
    whole = write(TABLE, tmp_path / "whole", layout)
    rng = random.Random(0)
    places = [rng.randrange(len(whole) - 64) for _ in range(3000 if RUNS_ALL else 200)]
    damaged = [flip(whole, at, rng.randrange(8)) for at in places]
    damaged += [whole[:at] + bytes(64) + whole[at + 64 :] for at in places]
    paths = save_each(tmp_path, damaged)
    results = read(*paths)
    for path, found in zip(paths, results, strict=True):
        if "error" in found:
            assert found["error"].startswith(f"{path}: ")
        else:
            assert len(found["rows"]) == len(TABLE), path
    assert sum("error" in found for found in results) > len(results) / 4


def test_other_faults_are_named(read, tmp_path):
    parquet = write(TABLE, tmp_path / "whole", "parquet", compression="none")
    stream = write(TABLE, tmp_path / "whole", "stream")
    # A file's footer counts its batches, and then gives the first one's offset.
    file = write(TABLE, tmp_path / "whole", "file")
    first_batch = (8 + TABLE.schema.serialize().size).to_bytes(8, "little")
    twins = pa.table([[1], [2]], names=["a", "a"])
    cut = TABLE.replace_schema_metadata({"huggingface": '{"info": '})
    cases = {
        "is empty": b"",
        "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
        "unpack the file": gzip.compress(parquet),
        "not a Parquet or Arrow file": b"PAR1,label\nthrombin,PAR1",
        "UTF8": parquet.replace(b"row 25", b"r\xf6w 25"),
        "ends before the file does": stream + stream,
        "fewer batches": file.replace(b"\4\0\0\0" + first_batch, b"\3\0\0\0" + first_batch),
        "two columns are named 'a'": write(twins, tmp_path / "whole", "file"),
        "metadata is damaged": write(cut, tmp_path / "whole", "parquet"),
    }
    for message, found in zip(cases, read(*save_each(tmp_path, cases.values())), strict=True):
        assert message in found["error"]
